"""Every aie and aiex op, in each spelling that it has had. `op_syntax` and `formats` explain a row."""

from aiefold.dialect_ext.syntax import renamings
from aiefold.dialect_ext.syntax.aievec import VECTOR_OPS
from aiefold.dialect_ext.syntax.op_syntax import OpSyntax as Op
from aiefold.dialect_ext.syntax.releases import ALL, Releases, between, since, until

IN_2025 = until("2025")
TO_1_3 = until("1.3")
TO_1_4 = until("1.4")
TO_1_4_3 = until("1.4.3")
TO_1_4_4 = until("1.4.4")
FROM_1_3 = since("1.3")
FROM_1_4 = since("1.4")
FROM_1_4_3 = since("1.4.3")
FROM_1_4_4 = since("1.4.4")
FROM_1_4_5 = since("1.4.5")
#: The first spelling of pools, from the branch that became 1.4.3.
IN_1_4_3 = between("1.4.3", "1.4.3")

_ON_TILE = "(%tile) $region $attrs"
_PORT = "%tile, $bundle:bundle : $channel:i32"
_VIAS = "[[ via ($vias())]]"
_VIA_FIELDS = "%vias via_ingress_bundles via_ingress_channels via_egress_bundles via_egress_channels"
_ZEROS = [f"d{axis}_zero_{side}" for side in ("before", "after") for axis in range(3)]
_RUNTIME_OFFSET = "offset_parameter offset_state_table_idx"
_RUNTIME_LENGTH = "length_parameter length_unit length_state_table_idx"
_REGISTER = "buffer column row"
_TASK = "issue_token=false repeat_count=0:i32"

_CORE = "link_with elf_file dynamic_objfifo_lowering link_files emit_parameter_sync_preamble"
_BUFFER = " $attrs : $type(results)[[ = $initial_value()]]"
_ALLOCA = "(%dynamicSizes*)[[[%symbolOperands*] ]]"
_POOL = "depth! buffers locks repeatCount disableSynchronization:=false fifoName initValues"
_OPEN_END = " $sym_name:name(%tile) $bundle:bundle $attrs"
_BD = "bd_id packet next_bd_id " + _RUNTIME_OFFSET
_DMA_START = "($channel_dir:direction, $channel_index:{}, ^dest, ^chain[[, repeat_count = $repeat_count:i32]]) $attrs"
_MEMCPY = "%memref$list(offsets)$list(sizes)$list(strides)[[, packet = $packet:packet]]) $attrs : $type(memref)"
_MEMCPY_ATTRIBUTES = "metadata! id! issue_token=false burst_length=0:i64 " + " ".join(f"{z}=0:i64" for z in _ZEROS)
_MASKED = "(%address:i32, %value:i32, %mask:i32) $attrs : $type(address), $type(value), $type(mask)"
_SYNC = ("column", "row", "direction", "channel", "column_num", "row_num")
_PUSH = "($column:i32, $row:i32, $direction:direction : $channel:i32)"
_PARTITION = "[[ partition [$bd_begin:i32, $bd_end:i32)]]"
_CHAIN_CALL = " $symbol:symbol(%args*) : ($type(args))"
_ENDPOINT = " $sym_name:name(%tile) $role:role $pool:symbol $attrs"
_TRACE_TRIGGER = "[[ broadcast = $broadcast:i32]][[ event = $event:event]] $attrs"

# fmt: off
_TILES = [
    Op("aie.device", "($device:device)[[ $sym_name:name]] $region $attrs",
       only={FROM_1_3: 'sym_name:="main"', FROM_1_4_4: "has_ctrl_pkt_overlay=false"}, implicit_end=True),
    Op("aie.end"),
    Op("aie.tile", "($col:i32, $row:i32) $attrs", "allocation_scheme", result="index"),
    Op("aie.logical_tile", "<$tile_type:tile_type>([[$col:i32||?]], [[$row:i32||?]]) $attrs", "allocation_scheme",
       releases=FROM_1_3, result="index"),
    Op("aie.core", _ON_TILE, f"{_CORE} stack_size link_merge_files", releases=FROM_1_4, result="index",
       only={FROM_1_4_4: "stack_address stack_bank data_size measured_stack_size measured_data_size "
                         "measured_bank_sizes measured_data_ranges measured_data_alignment "
                         "measured_bank_alignments"}),
    Op("aie.core", _ON_TILE, f"{_CORE} stack_size:=1024:i32", releases=TO_1_3, result="index"),
    Op("aie.buffer", f"(%tile){_BUFFER}", "sym_name address mem_bank",
       only={FROM_1_3: "aligned:=true", FROM_1_4_4: "core_data bank_reserved"}, renaming=renamings.BUFFER),
    Op("aie.buffer", f" $sym_name:name(%tile){_BUFFER}", "address mem_bank aligned:=true core_data bank_reserved",
       releases=FROM_1_4_5, renaming=renamings.BUFFER, only_symbol=True),
    Op("aie.external_buffer", " $attrs : $type(results)", "sym_name address"),
    Op("aie.external_buffer", " $sym_name:name $attrs : $type(results)", "address", releases=FROM_1_4_5,
       only_symbol=True),
    Op("aie.get_buffer", " $buffer:symbol $attrs : $type(results)", releases=FROM_1_4_5),
    Op("aie.lock", "(%tile[[, $lockID:i32]]) $attrs", "init sym_name", result="index"),
    Op("aie.lock", " $sym_name:name(%tile[[, $lockID:i32]]) $attrs", "init", releases=FROM_1_4_5, result="index",
       only_symbol=True),
    Op("aie.get_lock", " $lock:symbol $attrs", releases=FROM_1_4_5, result="index"),
    Op("aie.use_lock", "($lock:symbol, $action:action, %value:i32[[, $blocking:blocking]]) $attrs", "acq_en=true",
       releases=FROM_1_4_5),
    Op("aie.use_lock", "(%lock, $action:action, %value:i32[[, $blocking:blocking]]) $attrs", "acq_en=true",
       releases=FROM_1_4),
    Op("aie.use_lock", "(%lock, $action:action[[, $value:i32]][[, $blocking:blocking]]) $attrs", "acq_en=true",
       releases=TO_1_3),
    Op("aie.debug", "(%arg : $type(arg)) $attrs"),
    Op("aie.event", "($val:i32) $attrs"),
    Op("aie.get_stream", "(%channel : $type(channel)) $attrs : $type(results)"),
    Op("aie.put_stream", "(%channel : $type(channel), %stream_value : $type(stream_value)) $attrs"),
    Op("aie.get_cascade", "() $attrs : $type(results)"),
    Op("aie.put_cascade", "(%cascade_value : $type(cascade_value)) $attrs"),
    Op("aie.dma_push_queue", "($channel_dir:direction : $channel_index:i32) bd_id $bd_id:i32 $attrs",
       "repeat_count=0:i32 out_of_order", releases=FROM_1_4_5),
    Op("aie.dma_poll_for_queue_space", "($channel_dir:direction : $channel_index:i32) $attrs", releases=FROM_1_4_5),
    # MLIR cannot know that a core is an allocation scope, and would refuse the real op there.
    Op("memref.alloca", f"{_ALLOCA} $attrs : $type(results)", "alignment", held_as="aie.core_alloca"),
    Op("memref.alloca", f"{_ALLOCA}[[ alignment = $alignment:i64]] $attrs : $type(results)", releases=FROM_1_4_5,
       held_as="aie.core_alloca"),
]

_ROUTING = [
    Op("aie.flow", "(%source, $source_bundle:bundle : $source_channel:i32, "
                   f"%dest, $dest_bundle:bundle : $dest_channel:i32){_VIAS} $attrs", only={FROM_1_4_4: _VIA_FIELDS}),
    Op("aie.packet_flow", f"($ID:i8[[, mask = $mask:i8]]) $region{_VIAS} $attrs", "keep_pkt_header priority_route",
       only={FROM_1_4_4: f"mask {_VIA_FIELDS}"}, implicit_end=True),
    Op("aie.packet_source", f"<{_PORT}> $attrs"),
    Op("aie.packet_dest", f"<{_PORT}> $attrs"),
    Op("aie.cascade_flow", "(%source_tile, %dest_tile) $attrs"),
    Op("aie.configure_cascade", "(%tile, $inputDir:side, $outputDir:side) $attrs"),
    Op("aie.switchbox", _ON_TILE, result="index", implicit_end=True),
    Op("aie.shim_mux", _ON_TILE, result="index", implicit_end=True),
    Op("aie.shim_switchbox", "($col:i32) $region $attrs", releases=TO_1_3, result="index", implicit_end=True),
    Op("aie.plio", "($col:i32) $attrs", result="index"),
    Op("aie.connect", "<$source_bundle:bundle : $source_channel:i32, $dest_bundle:bundle : $dest_channel:i32> $attrs"),
    Op("aie.wire", "(%source : $source_bundle:bundle, %dest : $dest_bundle:bundle) $attrs"),
    Op("aie.amsel", "<$arbiterID:i8> ($msel:i8) $attrs", result="index"),
    Op("aie.masterset", "($dest_bundle:bundle : $dest_channel:i32, %amsels*) $attrs", "keep_pkt_header",
       result="index"),
    Op("aie.packet_rules", "($source_bundle:bundle : $source_channel:i32) $region $attrs", implicit_end=True),
    Op("aie.rule", "($mask:i8, $value:i8, %amsel) $attrs"),
    Op("aie.route", " from $source:symbols to $destinations:array $attrs", "packet packet_id keep_pkt_header",
       releases=FROM_1_4_3),
    Op("aie.route_endpoint", _OPEN_END, "channelIndex packet fifoName", releases=FROM_1_4_3),
    Op("aiex.multicast", f"({_PORT}) $region $attrs", implicit_end=True),
    Op("aiex.multi_dest", f"<{_PORT}> $attrs"),
    Op("aiex.broadcast_packet", f"({_PORT}) $region $attrs", implicit_end=True),
    Op("aiex.bp_id", "($ID:i8) $region $attrs", implicit_end=True),
    Op("aiex.bp_dest", f"<{_PORT}> $attrs"),
]

_STATIC_DMAS = [
    Op("aie.mem", _ON_TILE, result="index"),
    Op("aie.memtile_dma", _ON_TILE, result="index"),
    Op("aie.shim_dma", _ON_TILE, result="index"),
    Op("aie.dma_start", _DMA_START.format("i32"), "repeat_count:=0:i32", releases=TO_1_4_3, result="i1",
       only={FROM_1_4: "pad_value=0:i32", FROM_1_4_3: "out_of_order"}),
    Op("aie.dma_start", _DMA_START.format("channel"), "repeat_count:=0:i32 pad_value=0:i32 out_of_order",
       releases=FROM_1_4_4, result="i1", renaming=renamings.renamed(channel="channel_index")),
    Op("aie.dma", "($channel_dir:direction, $channel_index:i32) $attrs [$regions]",
       "loop:=true repeat_count:=0:i32 sym_name", result="i1",
       only={FROM_1_4: "pad_value=0:i32", FROM_1_4_3: "out_of_order"}),
    Op("aie.dma_bd", "(%buffer : $type(buffer)[[ offset = $scalar(offset)]][[ len = $scalar(len)]]"
                     "[[ sizes = $list(sizes)]][[ strides = $list(strides)]][[ pad $pad_dimensions:pads]])"
                     "[[ bd_id_val %bd_id_val:i32 : $type(bd_id_val)]] $attrs",
       f"{_BD} burst_length=0:i32 iteration", releases=FROM_1_4,
       only={FROM_1_4_3: "out_of_order_id", FROM_1_4_4: f"%bd_id_val axcache {_RUNTIME_LENGTH}"}),
    Op("aie.dma_bd", "(%buffer : $type(buffer)[[, $static_offset:i32[[, $static_len:i32]]]][[, $pairs()]]"
                     "[[, $pad_dimensions:pads]][[, pad_value = $pad_value:i32]]) $attrs",
       f"{_BD} burst_length static_offset:=0:i32 pad_value=0:i32", releases=TO_1_3, renaming=renamings.POSITIONAL_BD),
    Op("aie.dma_bd_packet", "($packet_type:i32, $packet_id:i32) $attrs"),
    Op("aie.next_bd", " ^dest $attrs"),
    Op("aie.bd_chain", " $sym_name:name$arguments() $region"),
    Op("aie.shim_dma_allocation",
       " $sym_name:name(%tile, $channel_dir:direction, $channel_index:i64[[, $packet:packet]]) $attrs",
       "plio:=false", releases=FROM_1_3),
    Op("aie.shim_dma_allocation",
       " $sym_name:symbol($channel_dir:direction, $channel_index:i64, $col:i64[[, $packet:packet]]) $attrs",
       "plio:=false", releases=IN_2025),
]

_OBJECT_FIFOS = [
    Op("aie.objectfifo", " $sym_name:name(%producerTile[[ dimensionsToStream $dimensionsToStream:dims]], "
                         "{$consumers()}, $elemNumber:any) $attrs : $elemType:type[[ -> $consumerElemType:type]]"
                         "[[ = $initValues:array]]",
       "dimensionsToStream:=#aie<bd_dim_layout_array[]> plio:=false disable_synchronization:=false "
       "repeat_count padDimensions iter_count",
       only={IN_2025: "via_shared_mem", FROM_1_4: "prod_dma_channel cons_dma_channels padValue=0:i32",
             TO_1_4_4: "via_DMA:=false aie_stream aie_stream_port", between("1.4.3", "1.4.4"): "packet packet_id",
             FROM_1_4_5: "transport prod_port cons_ports"}),
    Op("aie.objectfifo.link", " $fifoIns:array -> $fifoOuts:array($src_offsets:array $dst_offsets:array) $attrs",
       only={FROM_1_4_5: "mode"}),
    Op("aie.objectfifo.link", " $fifoIns:array -> $fifoOuts:array() $attrs", releases=IN_2025),
    Op("aie.objectfifo.allocate", " $objFifo_name:symbol(%delegateTile) $attrs"),
    Op("aie.objectfifo.register_external_buffers",
       " $attrs $objFifo_name:symbol(%tile, {%externalBuffers*}) : ($type(externalBuffers))"),
    Op("aie.objectfifo.register_external_buffers", " $attrs $objFifo_name:symbol(%tile, $externalBuffers:array)",
       releases=FROM_1_4_5),
    Op("aie.objectfifo.register_process",
       " $attrs $objFifo_name:symbol($port:port, %acquires : $type(acquires), %releases : $type(releases), "
       "$callee:symbol, %length)", releases=TO_1_3),
    Op("aie.objectfifo.acquire", " $attrs $objFifo_name:symbol($port:port, $size:i32) : $subview()",
       releases=TO_1_4),
    Op("aie.objectfifo.acquire", " $attrs $objFifo_name:symbol([[$port:port, ]]$objects()", releases=FROM_1_4_3),
    Op("aie.objectfifo.subview.access", " %subview[$index:i32] $attrs : $type(subview) -> $type(results)",
       releases=TO_1_4),
    Op("aie.objectfifo.release", " $attrs $objFifo_name:symbol([[$port:port, ]]$size:i32)"),
    Op("aie.objectfifo_rearm_binding",
       " $sym_name:name channels([[%channel_tiles* : $type(channel_tiles)]]) locks([[%locks* : $type(locks)]]) $attrs",
       "channel_dirs! channel_indices! lock_inits! head_bd_ids repeat_counts", releases=FROM_1_4),
    Op("aie.objectfifo.pool", " $sym_name:name(%tile) $attrs : $elemType:type", f"{_POOL} segments",
       releases=IN_1_4_3),
    Op("aie.objectfifo.pool", " $sym_name:name(%tile) $attrs : $elemType:type $region", _POOL, releases=FROM_1_4_3),
    Op("aie.objectfifo.segment", " $sym_name:name $attrs", "offset! size! produceLock consumeLock",
       releases=FROM_1_4_3),
    Op("aie.objectfifo.core_endpoint", _ENDPOINT, "segments", releases=FROM_1_4_3),
    Op("aie.objectfifo.dma_endpoint", _ENDPOINT,
       "segments channelIndex dimensions padDimensions padValue=0:i32 iterCount packet fifoName",
       releases=FROM_1_4_3, only={FROM_1_4_5: "dispatch dispatchPackets"}),
    Op("aie.objectfifo.dangling_endpoint", _OPEN_END, "channelIndex packet fifoName", releases=IN_1_4_3),
    Op("aie.objectfifo.flow", " from $source:symbol to $destinations:array $attrs", "packet packet_id",
       releases=IN_1_4_3),
]

_SEQUENCES = [
    Op("aie.runtime_sequence", "[[ $sym_name:name]]$arguments() $keyword_attrs $region",
       'sym_name:="sequence" emit_parameter_sync_preamble', releases=FROM_1_3,
       only={FROM_1_4_3: "trace_buffer trace_slices"}),
    Op("aiex.runtime_sequence", "[[ $sym_name:name]]$arguments() $region", releases=IN_2025,
       held_as="aie.runtime_sequence"),
    Op("aiex.configure", " $symbol:symbol $region $attrs", only={FROM_1_4: "expand_mode"}),
    Op("aiex.run", " $runtime_sequence_symbol:symbol(%args*) : ($type(args)) $attrs"),
    Op("aiex.npu.dma_memcpy_nd", f"($x:i64, $y:i64, {_MEMCPY}", _MEMCPY_ATTRIBUTES, releases=IN_2025),
    Op("aiex.npu.dma_memcpy_nd", f"({_MEMCPY}", f"{_MEMCPY_ATTRIBUTES} {_RUNTIME_OFFSET}",
       only={FROM_1_4_4: f"axcache {_RUNTIME_LENGTH}"}),
    Op("aiex.npu.dma_wait", " $attrs", "symbol!"),
    Op("aiex.dma_configure_task",
       "(%tile, $direction:direction, $channel:i32[[, $packet:packet]])"
       "[[ repeat %repeat_count_val:i32 : $type(repeat_count_val)]][[ bd_id %bd_id_val:i32 : $type(bd_id_val)]] "
       "$region $attrs", _TASK, result="index",
       only={FROM_1_4: "%repeat_count_val", between("1.4", "1.4.3"): "%bd_id_val", FROM_1_4_4: "out_of_order"}),
    Op("aiex.dma_configure_task_for",
       " $alloc:symbol[[ repeat %repeat_count_val:i32 : $type(repeat_count_val)]] $region $attrs", _TASK,
       only={FROM_1_4: "%repeat_count_val"}, result="index"),
    Op("aiex.dma_start_task", "(%task)[[ repeat %repeat_count_val:i32 : $type(repeat_count_val)]] $attrs",
       only={FROM_1_4_4: "%repeat_count_val repeat_count no_token", FROM_1_4_5: "repeat_parameter"}),
    Op("aiex.dma_await_task", "(%task) $attrs"),
    Op("aiex.dma_free_task", "(%task) $attrs"),
    Op("aiex.dma_start_bd_chain", f"{_CHAIN_CALL} on (%tile, $direction:direction, $channel:i32) $attrs", _TASK,
       result="index"),
    Op("aiex.dma_start_bd_chain_for", f"{_CHAIN_CALL} for $alloc:symbol $attrs", _TASK, result="index"),
    Op("aiex.dma_bd_pool_pop", f"($column:i32, $row:i32){_PARTITION} $attrs : $type(results)", releases=FROM_1_4,
       only={FROM_1_4_4: "bd_begin bd_end"}),
    Op("aiex.dma_bd_pool_push", f"($column:i32, $row:i32){_PARTITION} bd_id %bd_id:i32 $attrs : $type(bd_id)",
       releases=FROM_1_4, only={FROM_1_4_4: "bd_begin bd_end"}),
    Op("aiex.set_lock", "(%lock, $value:i32) $attrs"),
    Op("aiex.set_lock", "(%lock, %value:i32) $attrs", releases=FROM_1_4_4),
    Op("aiex.set_lock", "($lock:symbol, %value:i32) $attrs", releases=FROM_1_4_5),
    Op("aiex.core_reset", "(%tile) $attrs", releases=FROM_1_4),
    Op("aiex.dma_channel_reset", "(%tile, $direction:direction, $channel:i32) $attrs", releases=FROM_1_4),
    Op("aiex.dma_channel_reset_for", "($objfifo:symbol) $attrs", releases=FROM_1_4),
    Op("aiex.scratchpad_parameter", " $sym_name:name : $type:type $attrs", "state_table_idx kind",
       only={FROM_1_4_4: "min_value max_value"}),
    Op("aiex.read_scratchpad_parameter", " $parameter:symbol : $type(results) $attrs", "buffer"),
    Op("aiex.sync_scratchpad_parameters_from_host"),
    Op("aiex.wait_scratchpad_parameters", releases=FROM_1_4_4),
]

_INSTRUCTIONS = [
    Op("aiex.npu.write32", "(%address:i32, %value:i32) $attrs : $type(address), $type(value)", _REGISTER,
       releases=FROM_1_4),
    Op("aiex.npu.write32", " $attrs", f"address! value! {_REGISTER}", releases=TO_1_3),
    Op("aiex.npu.maskwrite32", _MASKED, _REGISTER, releases=FROM_1_4),
    Op("aiex.npu.maskwrite32", " $attrs", f"address! value! mask! {_REGISTER}", releases=TO_1_3),
    Op("aiex.npu.maskpoll", _MASKED, _REGISTER, releases=FROM_1_4_4),
    Op("aiex.npu.blockwrite", "(%data) $attrs : $type(data)", f"address! {_REGISTER}"),
    Op("aiex.npu.blockwrite_values", "(%address:i32 : $type(address)) values %values*:i32 : $type(values) $attrs",
       releases=FROM_1_4_3),
    Op("aiex.npu.rtp_write", "($buffer:symbol, $index:ui32, %value:i32) $attrs : $type(value)", releases=FROM_1_4),
    Op("aiex.npu.rtp_write", "($buffer:symbol, $index:ui32, $value:i32) $attrs", releases=TO_1_3),
    Op("aiex.npu.push_queue",
       f"{_PUSH} bd_id %bd_id:i32 repeat %repeat_count:i32 $attrs : $type(bd_id), $type(repeat_count)",
       "issue_token!", releases=FROM_1_4, operand_order="repeat_count bd_id"),
    Op("aiex.npu.push_queue", f"{_PUSH} $attrs", "issue_token! repeat_count! bd_id!", releases=TO_1_3),
    Op("aiex.npu.sync", f"({', '.join(f'%{n}:i32' for n in _SYNC)}) $attrs : {', '.join(f'$type({n})' for n in _SYNC)}",
       releases=FROM_1_4),
    Op("aiex.npu.sync", " $attrs", " ".join(f"{name}!" for name in _SYNC), releases=TO_1_3),
    Op("aiex.npu.address_patch", "(%arg_plus:i32 : $type(arg_plus))[[ addr %addr_val:i32 : $type(addr_val)]]"
                                 "[[ buffer %buffer : $type(buffer)]] $attrs", "addr! arg_idx",
       releases=FROM_1_4, only={FROM_1_4_4: "%buffer"}, operand_order="addr_val arg_plus buffer"),
    Op("aiex.npu.address_patch", " $attrs", "addr! arg_idx! arg_plus!", releases=TO_1_3),
    Op("aiex.npu.writebd", " $attrs",
       "column! row! bd_id! buffer_length! buffer_offset! enable_packet out_of_order_id packet_id packet_type "
       "d0_size d0_stride d1_size d1_stride d2_size d2_stride iteration_current iteration_size iteration_stride "
       "next_bd use_next_bd valid_bd lock_rel_val lock_rel_id lock_acq_enable lock_acq_val lock_acq_id "
       f"burst_length=0:i32 {' '.join(_ZEROS)}", only={FROM_1_4_4: "axcache"}),
    Op("aiex.npu.assert_bd_field", "(%value:i32) $attrs : $type(value)", "max!", releases=FROM_1_4,
       only={FROM_1_4_4: "min=0:i32"}),
    Op("aiex.npu.assert_bd_divisible", "(%value:i32) $attrs : $type(value)", "divisor! allow_unit",
       releases=FROM_1_4),
    Op("aiex.npu.require", "(%condition) $attrs : $type(condition)", "message", releases=FROM_1_4_4),
    Op("aiex.npu.preempt", " $attrs", "level!"),
    Op("aiex.npu.load_pdi", " $attrs", "device_ref id=0:i32 size=0:i32 address=0:ui64",
       only={FROM_1_4: "expand_mode"}),
    Op("aiex.npu.write_config", " $device_ref:symbol $attrs", releases=FROM_1_4_4),
    Op("aiex.npu.write_teardown", " $device_ref:symbol $attrs", releases=FROM_1_4_4),
    Op("aiex.npu.create_scratchpad", " $attrs", "size! usage_type=0:ui8"),
    Op("aiex.npu.update_from_scratchpad", "[[<$func:update>]] $attrs",
       f"state_table_idx! func:=1:i32 func_arg=0:ui32 address! {_REGISTER}"),
    Op("aiex.control_packet", " $attrs", "address! opcode! stream_id! length data"),
]

_TRACE = [
    Op("aie.trace", " $sym_name:name(%tile) $region $attrs", implicit_end=True),
    Op("aie.trace.mode", " $mode:trace_mode $attrs"),
    Op("aie.trace.event", " $event:event[[ label = $label:string]] $attrs"),
    Op("aie.trace.packet", "[[ id = $id:i32]] type = $type:trace_unit $attrs"),
    Op("aie.trace.port",
       "<$slot:i32> port = $port:bundle channel = $channel:i32 direction = $direction:direction $attrs"),
    Op("aie.trace.start", _TRACE_TRIGGER),
    Op("aie.trace.stop", _TRACE_TRIGGER),
    Op("aie.trace.combo_event", "<$slot:i32> $eventA:event $logic:trace_logic $eventB:event $attrs"),
    Op("aie.trace.edge_event", "<$slot:i32> event = $event:event trigger = $trigger:trace_trigger $attrs"),
    Op("aie.trace.config", " $sym_name:name(%tile)[[ packet_type = $packet_type:trace_unit]] $region $attrs",
       implicit_end=True),
    Op("aie.trace.reg", " register = $reg_name:string[[ field = $field:string]] value = $value:register_value"
                        "[[ mask = $mask:i32]][[ comment = $comment:string]] $attrs"),
    Op("aie.trace.start_config", " $trace_config:symbol $attrs"),
    Op("aie.trace.host_config", " $attrs",
       "buffer_size! reuse_output_buffer:=false routing:=0:i32 egress_shim_col:=0:i32", releases=FROM_1_4),
    Op("aie.trace.host_config", " buffer_size = $buffer_size:i32[[ arg_idx = $arg_idx:i32]]"
                                "[[ routing = $routing:trace_routing]]"
                                "[[ egress_shim_col = $egress_shim_col:i32]] $attrs",
       "arg_idx:=4:i32 routing:=0:i32 egress_shim_col:=0:i32", releases=TO_1_3),
]

_MICROCONTROLLER = [
    Op("aiex.cert.job", "($job_id:i32) $region $attrs", implicit_end=True),
    Op("aiex.cert.attach_to_group", "($group_id:i32) $region $attrs", implicit_end=True),
    Op("aiex.cert.page", " $region $attrs", releases=FROM_1_4, only={FROM_1_4_3: "placement"}, implicit_end=True),
    Op("aiex.cert.section", " $sym_name:name $region $attrs", releases=FROM_1_4, implicit_end=True),
    Op("aiex.cert.uc_dma_chain", "[[ $sym_name:name]] $region $attrs", implicit_end=True),
    Op("aiex.cert.uc_dma_bd", " $remote_address:symbol, $local_address:i32, $length:i32, $next_bd:bool $attrs"),
    Op("aiex.cert.uc_dma_write_des_sync", "($symbol:symbol) $attrs"),
    Op("aiex.cert.write32", "($address:ui32, $value:ui32) $attrs"),
    Op("aiex.cert.maskwrite32", "($address:ui32, $mask:ui32, $value:ui32) $attrs"),
    Op("aiex.cert.apply_offset_57", "($symbol:symbol, $num_entries:i16, $offset:i16) $attrs"),
    Op("aiex.cert.wait_tcts", "($tile_id:i32, $channel_id:i32, $target_tcts:i32) $attrs"),
    Op("aiex.cert.local_barrier", "($local_barrier_id:i32, $num_participants:i32) $attrs"),
    Op("aiex.cert.remote_barrier", "($remote_barrier_id:i32, $party_mask:i32) $attrs"),
    Op("aiex.cert.nop"),
    Op("aiex.cert.preempt", "($id:i32, $save_section:symbol, $restore_section:symbol) $attrs", releases=FROM_1_4),
    Op("aiex.cert.load_pdi", "($pdi_id:ui32, $symbol:symbol) $attrs", releases=FROM_1_4),
    Op("aiex.cert.uc_dma_write_des", "($wait_handle:i32, $symbol:symbol) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.wait_uc_dma", "($wait_handle:i32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.read32", "($value:i32, $address:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.read32_d", "($address:i32, $value:i32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.write32_d", "($address:ui32, $value:ui32) $attrs", "address_is_reg value_is_reg",
       releases=FROM_1_4_3),
    Op("aiex.cert.add", "($dest:i32, $value:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.mov", "($dest:i32, $value:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.poll32", "($address:ui32, $value:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.maskpoll32", "($address:ui32, $mask:ui32, $value:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.sleep", "($target:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.save_timestamps", "($unq_id:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.save_register", "($address:ui32, $unq_id:ui32) $attrs", releases=FROM_1_4_3),
    Op("aiex.cert.yield", releases=FROM_1_4_3),
]

_EXPERIMENTAL = [
    Op("aiex.token", "($value:i32) $attrs"),
    Op("aiex.useToken", " $tokenName:symbol($action:action, $value:i32) $attrs"),
    Op("aiex.memcpy", " $tokenName:symbol($acqValue:i32, $relValue:i32) "
                      "(%srcTile : <%srcBuf, $srcOffset:i32, $srcLen:i32>, %dstTile : <%dstBuf, $dstOffset:i32, "
                      "$dstLen:i32>) $attrs : ($type(srcBuf), $type(dstBuf))"),
    Op("aiex.getTile", "(%col, %row) $attrs", releases=TO_1_3, result="index"),
    Op("aiex.connection", "(%source, $sourceBundle:bundle : $sourceChannel:i32, "
                          "%dest, $destBundle:bundle : $destChannel:i32) $attrs", releases=TO_1_3),
    Op("aiex.herd", "[$width:i32] [$height:i32] $attrs", releases=TO_1_3, result="index"),
    Op("aiex.place", "(%sourceHerd, %destHerd, $distX:i32, $distY:i32) $attrs", releases=TO_1_3),
    Op("aiex.route", "(<%sourceHerds, $sourceBundle:bundle : $sourceChannel:i32>, "
                     "<%destHerds, $destBundle:bundle : $destChannel:i32>) $attrs", releases=TO_1_3),
    Op("aiex.iter", "($start:i32, $end:i32, $stride:i32) $attrs", releases=TO_1_3, result="index"),
    Op("aiex.select", "(%startHerd, %iterX, %iterY) $attrs", releases=TO_1_3, result="index"),
]
# fmt: on

#: The rows of each op, by the name that a file gives it and by the name that aiefold holds it under.
BY_SPELLING: dict[str, list[Op]] = {}
BY_HELD_NAME: dict[str, list[Op]] = {}
for _row in (
    *_TILES,
    *_ROUTING,
    *_STATIC_DMAS,
    *_OBJECT_FIFOS,
    *_SEQUENCES,
    *_INSTRUCTIONS,
    *_TRACE,
    *_MICROCONTROLLER,
    *_EXPERIMENTAL,
    *VECTOR_OPS,
):
    BY_SPELLING.setdefault(_row.name, []).append(_row)
    BY_HELD_NAME.setdefault(_row.held_as, []).append(_row)


def attributes_of(name: str, releases: Releases = ALL) -> frozenset[str]:
    """Those that an op, by its held name, has in any of these releases."""
    rows = (row for row in BY_HELD_NAME.get(name, ()) if row.releases & releases)
    return frozenset(key for row in rows for key, spec in row.attributes.items() if spec.releases & releases)
