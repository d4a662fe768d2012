// Keywords and hints of the AIE compilers, Peano and Chess. None of the hints changes a result.
#pragma once

#define __bf16 bfloat16
#define restrict __restrict
#define __aie_inline __attribute__((always_inline))
#define __aie_noinline __attribute__((noinline))

#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d
#define __aie_dm_resource_ab
#define __aie_dm_resource_ac
#define __aie_dm_resource_ad
#define __aie_dm_resource_bc
#define __aie_dm_resource_bd
#define __aie_dm_resource_cd
#define __aie_dm_resource_stack

// On values and variables.
#define chess_alignof(type) alignof(type)
#define chess_const(value) __builtin_constant_p(value)
#define chess_copy(value) (value)
#define chess_dont_care(type) type{}
#define chess_dont_chain(value) (value)
#define chess_manifest(condition) (__builtin_constant_p(condition) && (condition))
#define chess_output
#define chess_property(...)
#define chess_protect_access
#define chess_storage(...)

// Between statements.
#define chess_assert(condition) (void)(condition)
#define chess_error(...)
#define chess_extra_options(...)
#define chess_memory_fence()
#define chess_separator()
#define chess_separator_scheduler(...)
#define chess_separator_scheduler_local()
#define chess_warning(...)
#define __builtin_aie2p_sched_barrier()
#define __builtin_aiev2_sched_barrier()
#if !__has_builtin(__builtin_assume)
#define __builtin_assume(condition) (void)sizeof(condition)
#endif

// On loops.
#define chess_flatten_loop
#define chess_keep_sw_loop
#define chess_loop_count(...)
#define chess_loop_range(...)
#define chess_modulo_scheduling_budget_ratio(...)
#define chess_no_hw_loop
#define chess_no_warn_pipelining
#define chess_no_warn_unroll
#define chess_peel_pipelined_loop(...)
#define chess_pipeline_adjust_preamble(...)
#define chess_pipeline_initiation_interval(...)
#define chess_pipeline_non_leaf_loop_solution(...)
#define chess_prepare_for_pipelining
#define chess_require_pipelining(...)
#define chess_unroll_loop(...)
#define chess_unroll_loop_preamble
