"""The op that an event of the model comes from, for messages. No MLIR."""

from aiefold.model.sequence import Configure, Event, Push, Task, Wait


def op_of(event: Event) -> str:
    match event:
        case Configure(task=task) | Push(first=Task() as task) if task.is_memcpy:
            return "aiex.npu.dma_memcpy_nd"
        case Configure():
            return "aie.dma_bd"
        case Push(first=first):
            return "aiex.dma_start_task" if isinstance(first, Task) else "aiex.npu.push_queue"
        case Wait(for_task=for_task):
            return "aiex.dma_await_task" if for_task else "wait"
    return "op"
