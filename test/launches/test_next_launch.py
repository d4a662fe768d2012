"""`check` and a `Runner` over many launches, against a count of what each core's loops take and give."""

import os
import random
import re
from itertools import count, islice

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest

from aiefold import AiefoldError, check, load

FOREVER = 2**63 - 1
OBJECT = "memref<1xi32>"


def random_program(rng, depth=0):
    """A list of "in", "out" and (trips, program)."""
    body = [rng.choice(["in", "out"]) for _ in range(rng.randrange(3))]
    if depth < 2 and rng.random() < 0.8:
        trips = rng.choice([FOREVER, FOREVER, 40, 5] if depth == 0 else [2, 3, 4, 30])
        body.insert(rng.choice([0, len(body)]), (trips, random_program(rng, depth + 1) or ["in", "out"]))
    return body


def actions(program):
    for item in program:
        if isinstance(item, str):
            yield item
        else:
            for _ in range(item[0]):
                yield from actions(item[1])


def core_text(program, names):
    lines = []
    for item in program:
        n = next(names)
        if item == "in":
            lines += [
                f"%x{n} = aie.objectfifo.acquire @in(Consume, 1) : {OBJECT}",
                f"memref.copy %x{n}, %last : {OBJECT} to {OBJECT}",
                "aie.objectfifo.release @in(Consume, 1)",
            ]
        elif item == "out":
            lines += [
                f"%y{n} = aie.objectfifo.acquire @out(Produce, 1) : {OBJECT}",
                f"memref.copy %last, %y{n} : {OBJECT} to {OBJECT}",
                "aie.objectfifo.release @out(Produce, 1)",
            ]
        else:
            lines += [f"%n{n} = arith.constant {item[0]} : index", f"scf.for %i{n} = %c0 to %n{n} step %c1 {{"]
            lines += [core_text(item[1], names), "}"]
    return "\n".join(lines)


def design(program, sent, fetched):
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %tile = aie.tile(0, 2)
      %last = aie.buffer(%tile) : {OBJECT} = dense<0>
      aie.objectfifo @in(%shim, {{%tile}}, 2 : i32) : !aie.objectfifo<{OBJECT}>
      aie.objectfifo @out(%tile, {{%shim}}, 2 : i32) : !aie.objectfifo<{OBJECT}>
      aie.core(%tile) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {core_text(program, count())}
        aie.end
      }}
      aie.runtime_sequence(%a: memref<{sent}xi32>, %b: memref<{fetched}xi32>) {{
        aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, {sent}][0, 0, 0, 1]) {{id = 0 : i64, metadata = @in}}
          : memref<{sent}xi32>
        aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, {fetched}][0, 0, 0, 1]) {{id = 1 : i64, metadata = @out}}
          : memref<{fetched}xi32>
        aiex.npu.dma_wait {{symbol = @out}}
      }}
    }}"""


def outputs(program, most):
    """For each output, the number of inputs that come before it."""
    taken, found = 0, []
    for action in islice(actions(program), most):
        taken += action == "in"
        found += [taken] * (action == "out")
    return found


def first_trouble(program, sent, fetched, launches=260):
    """The first launch that lacks an output, or that gets one which was ready before it and is no first output."""
    needs = np.array(outputs(program, 4 * launches * (sent + fetched) + 200))
    for launch in range(1, launches):
        ready = np.searchsorted(needs, launch * sent, "right")
        if ready < launch * fetched:
            return "hang", launch
        if ready > launch * fetched and needs[0] > 0:
            return "stale", launch + 1
    return None


def random_design(seed):
    """One whose first launch ends. Most take and give at the rates of their loops."""
    rng = random.Random(seed)
    while True:
        program, fetched = random_program(rng), rng.randrange(1, 7)
        if len(needs := outputs(program, 400)) >= fetched and needs[fetched - 1]:
            return program, needs[fetched - 1] + (rng.random() < 0.2), fetched


@pytest.mark.parametrize("seed", range(int(os.environ.get("AIEFOLD_DESIGNS", 120))))
def test_check_names_the_launch_that_fails(seed):
    program, sent, fetched = random_design(seed)
    trouble, report = first_trouble(program, sent, fetched), check(design(program, sent, fetched))
    messages = " ".join(map(str, report.findings))
    assert report.outcome != "faulty"
    if report.outcome == "undecided" or any(each.code == "undrained" for each in report.findings):
        return
    # Surplus inputs pile up, and then a launch fails that still gets its outputs.
    has_surplus = sent > outputs(program, 400)[fetched - 1] or "@in to take" in messages
    taken = list(islice(actions(program), 10_000)).count("in")
    if trouble is None:
        assert not re.search(r"stale|never ends: it needs \d+ objects? from", messages)
    elif about := re.search(r"ends after about (\d+)", messages):
        assert trouble[0] == "hang" and abs(int(about[1]) + 1 - trouble[1]) <= max(2, trouble[1] // 8)
    elif about := re.search(r"within about (\d+)", messages):
        assert trouble[1] <= int(about[1]) + 1
    else:
        [launch] = map(int, re.findall(r"launch (\d+) (?:fails|gets stale)", messages))
        assert launch == trouble[1] or (launch < trouble[1] and (has_surplus or launch * sent > taken))
        assert ("stale" in messages) == ((trouble[0], launch) == ("stale", trouble[1]))


@pytest.mark.filterwarnings("ignore::aiefold.AiefoldWarning")
@pytest.mark.parametrize("seed", range(30))
def test_a_runner_goes_on_where_the_last_launch_left_it(seed):
    program, sent, fetched = random_design(seed)
    runner, needs = load(design(program, sent, fetched)), outputs(program, 400)
    # A surplus input stays in a queue, and is read from the host's buffer later.
    taken = list(islice(actions(program), 400)).count("in")
    for launch in range(4):
        inputs = np.arange(1, sent + 1, dtype=np.int32) + launch * sent
        wanted = needs[launch * fetched : (launch + 1) * fetched]
        if len(wanted) < fetched or wanted[-1] > inputs[-1]:
            with pytest.raises(AiefoldError, match="call reset"):
                runner(inputs)
            break
        assert runner(inputs).tolist() == wanted
        if inputs[-1] > min(taken, wanted[-1]) + 2:
            break
    runner.reset()
    assert runner(np.arange(1, sent + 1, dtype=np.int32)).tolist() == needs[:fetched]


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


@pytest.mark.parametrize("sent", [301, 303, 601])
def test_a_loop_that_drifts_is_found_long_before_its_launch_fails(sent):
    program, fetched = [(FOREVER, [(300, ["in"]), "out"])], sent // 300
    [finding] = check(text := design(program, sent, fetched)).findings
    assert (finding.severity, finding.position.line) == ("warning", line_of(text, "scf.for %i1"))
    launches = int(re.search(r"within about (\d+)", finding.message)[1])
    assert first_trouble(program, sent, fetched, 310) == ("stale", launches)
    assert (f"upper bound {sent}, not 300" in str(finding)) == (fetched == 1)


def test_a_loop_may_drift_if_nothing_depends_on_where_it_ends():
    assert check(design([(FOREVER, [(101, ["in", "out"]), (7, ["in", "out"])])], 1, 1)).findings == []


@pytest.mark.parametrize("is_late", [False, True])
def test_an_acquire_is_blamed_for_its_release_even_if_the_input_fits_the_fifo(is_late):
    release = "aie.objectfifo.release @in(Consume, 1)"
    text = design([(FOREVER, [(2, ["in", "out"])])], 2, 2).replace(release, "")
    [finding] = check(text := text.replace("1)\n}", "1)\n}" + release * is_late)).findings
    assert (finding.severity, finding.position.line) == ("warning", line_of(text, "acquire @in"))
    assert ("not behind the loop" in str(finding)) == is_late and str(finding).endswith("the design is then sound")


@pytest.mark.parametrize(("turns", "said"), [(4000, ["ends after about 1,000 launches"]), (FOREVER, [])])
def test_a_while_that_counts_is_a_counted_loop(turns, said):
    head = """scf.while (%at = %c0) : (index) -> index {
        %goes_on = arith.cmpi slt, %at, %n0 : index
        scf.condition(%goes_on) %at : index
      } do { ^bb0(%i0: index):"""
    end = "%one = arith.constant 1 : index %next = arith.addi %i0, %one : index scf.yield %next : index }"
    text = design([(turns, ["in", "out"])], 4, 4).replace("scf.for %i0 = %c0 to %n0 step %c1 {", head)
    findings = check(text.replace("1)\n}", f"1)\n{end}")).findings
    assert len(findings) == len(said) and all(each in str(findings[0]) for each in said)


def test_objects_that_pile_up_in_a_stream_are_no_repeat():
    """A second core sends a word at each launch to one that takes only the first. A stream holds a few more."""
    more = f"""aie.objectfifo @lost(%far, {{%tile}}, 2 : i32) : !aie.objectfifo<{OBJECT}>
      aie.core(%far) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {re.sub("memref.copy.*", "", core_text([(FOREVER, ["in", "out"])], count()))}
        aie.end
      }}""".replace("@out", "@lost")
    text = design([(FOREVER, ["in", "out"])], 1, 1).replace("aie.core", f"{more}\naie.core")
    text = text.replace(
        "aie.core(%tile) {", f"aie.core(%tile) {{ %kept = aie.objectfifo.acquire @lost(Consume, 1) : {OBJECT}"
    )
    text = text.replace("%last = ", "%far = aie.tile(3, 5) %last = ").replace("@in(%shim, {", "@in(%shim, {%far, ")
    [finding] = check(text).findings
    assert (finding.code, finding.severity) == ("next-launch", "warning") and "@lost" in str(finding)


def test_an_acquire_without_a_release_gets_a_remark_if_nothing_hangs():
    text = design([(FOREVER, ["in", "out"])], 1, 1).replace("aie.objectfifo.release @in(Consume, 1)", "")
    text = re.sub(r"aiex.npu.dma_memcpy_nd\(%a.*\n.*", "", text).replace(
        "@in(%shim, {%tile}, 2 : i32)", "@in(%mem, {%tile}, 2 : i32)"
    )
    text = text.replace("%last = ", "%mem = aie.tile(0, 1) %last = ").replace(
        f"<{OBJECT}>\n", f"<{OBJECT}> = [dense<1> : {OBJECT}, dense<2> : {OBJECT}]\n", 1
    )
    [finding] = check(text).findings
    assert (finding.severity, finding.position.line) == ("remark", line_of(text, "acquire @in"))
