"""Which push gives the token that a wait takes."""

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams.designs import BUFFER, design, memcpy

from aiefold import AiefoldError, disassemble, emit
from aiefold.model.queues import match_tokens
from aiefold.model.sequence import Channel, Push, Wait

BIT, SIDE = st.integers(0, 1), st.integers(0, 2)
CHANNELS = st.builds(Channel, BIT, BIT, BIT, st.just(0))
PUSHES = st.builds(Push, st.none(), CHANNELS, st.just(0), st.just(1), st.booleans())
WAITS = st.builds(Wait, st.none(), CHANNELS, SIDE, SIDE)


def covers(wait, channel):
    column, row, *rest = wait.channel
    is_inside = 0 <= channel.column - column < wait.columns and 0 <= channel.row - row < wait.rows
    return is_inside and list(channel[2:]) == rest


@given(st.lists(PUSHES | WAITS, max_size=30), CHANNELS)
def test_against_a_channel_that_runs_only_as_far_as_it_must(steps, channel):
    tokens, queue, done, waits = match_tokens(steps), [], {}, 0
    for at, step in enumerate(steps):
        own = [each for each in tokens.taken.get(at, ()) if each.channel == channel]
        if isinstance(step, Push) and step.channel == channel:
            queue.append(at)
        if not (isinstance(step, Wait) and covers(step, channel)):
            assert not own
            continue
        waits, task = waits + 1, None
        while task is None and any(steps[each].token for each in queue):
            task = len(done) if steps[queue[0]].token else None
            done[queue.pop(0)] = at
        assert own == [(channel, waits, task)]
    assert {push: wait for push, wait in tokens.done_by().items() if steps[push].channel == channel} == done
    assert [tokens.pushes[channel][task] for task in tokens.left[channel]] == [at for at in queue if steps[at].token]


def two_columns(*body):
    return design(*body, definitions="%next = aie.tile(1, 0)\naie.shim_dma_allocation @next(%next, S2MM, 0)")


def sync(columns):
    fields = {"column": 0, "row": 0, "direction": 0, "channel": 0, "column_num": columns, "row_num": 1}
    return f"aiex.npu.sync {{{', '.join(f'{name} = {value} : i32' for name, value in fields.items())}}}"


TASK = f"""%task = aiex.dma_configure_task_for @next {{
aie.dma_bd(%a : {BUFFER}, 0, 8)
aie.end
}} {{issue_token = true}}
aiex.dma_start_task(%task)"""


@pytest.mark.parametrize(("columns", "bd_id"), [(1, 1), (2, 0)])
def test_a_wait_on_two_tiles_frees_the_bd_ids_of_both(columns, bd_id):
    copies = (memcpy([(8, 1)], channel=channel) for channel in ("@out", "@next"))
    last = disassemble(emit(two_columns(*copies, sync(columns), TASK)))["steps"][-1]
    assert [each["bd_id"] for each in last["descriptors"]] == [bd_id]


def test_a_wait_on_two_tiles_takes_the_tokens_of_both():
    def source(columns):
        return two_columns(memcpy([(8, 1)], channel="@out"), TASK, sync(columns), "aiex.dma_await_task(%task)")

    assert emit(source(1))
    with pytest.raises(AiefoldError, match="it waits for ever"):
        emit(source(2))
