"""The page's style sheet."""

from aiefold.report.page.orders import RAMP

#: One for each host buffer.
COLOURS = ("#2563eb", "#d9610b", "#0b8f63", "#a23bc4", "#c92a55", "#0a8aa8", "#8a7500")

_RAMP = ", ".join(f"rgb{colour}" for colour in RAMP)

STYLE = (
    """
:root { color-scheme: light dark; --ink: #1c2430; --quiet: #5b6675; --page: #f5f6f8; --card: #fff; --edge: #e0e4ea;
  --faint: #f0f2f5; --line: #aab3c0; --warm: #a14a00; --stall: #fbdfae }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e8ef; --quiet: #9ba6b5; --page: #12161c; --card: #1b2129; --edge: #2f3844; --faint: #252c36;
    --line: #5b6675; --warm: #f0a860; --stall: #463a27 }
  .wire, .dot:not([class*="by-"]) { filter: brightness(1.4) }
}
body { font: 14px/1.45 Inter, system-ui, sans-serif; color: var(--ink); background: var(--page); margin: 0 auto;
  padding: 20px 28px 40px; max-width: 1180px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 15px; margin: 0 0 8px }
p { margin: 4px 0 } code { font: 11.5px ui-monospace, "DejaVu Sans Mono", monospace }
.quiet, .line, th, figcaption { color: var(--quiet) } .quiet, .line, figcaption { font-size: 12px }
main { display: flex; flex-wrap: wrap; gap: 14px; margin-top: 14px }
section { background: var(--card); border: 1px solid var(--edge); border-radius: 10px; padding: 14px 18px;
  flex: 1 1 100%; box-sizing: border-box; min-width: 0; overflow-x: auto }
section.half { flex: 1 1 600px } section.small { flex: 1 1 380px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; margin-bottom: 8px }
th { font-size: 12px; font-weight: 500; white-space: nowrap }
th, td { text-align: left; padding: 4px 8px; border-bottom: 1px solid var(--faint); overflow-wrap: normal }
.n { padding-right: 14px; text-align: right; white-space: nowrap } .total td { font-weight: 600; border: 0 }
.over { color: #c62828 } .slow { color: var(--warm); font-weight: 600 }
.dot { display: inline-block; width: 9px; height: 9px; border-radius: 50%; background: currentColor; margin-right: 6px }
.key { display: inline-block; margin-right: 14px; white-space: nowrap }
.advice { border-left: 3px solid #e8a13a; padding: 0 12px; margin: 8px 0 } .advice code { color: var(--warm) }
.array { display: block; max-width: 100%; margin: 12px auto 0; overflow: visible } svg text { font-size: 11px }
.tile rect { stroke: var(--line) } .tile text { text-anchor: middle; fill: var(--ink) }
.core rect { fill: #2563eb18 } .mem rect { fill: #0b8f6318 } .shim rect { fill: #e8a13a24 }
.idle rect { fill: none; stroke: var(--edge) } .dashed rect, .dashed path { stroke-dasharray: 4 3 }
.wire { fill: currentColor } .wire path { fill: none; stroke: currentColor; stroke-width: 1.4 }
.array:has(.wire:hover) .wire:not(:hover) { opacity: .12 } .wire:hover path { stroke-width: 3 }
.orders { display: grid; grid-template-columns: repeat(auto-fill, minmax(172px, 1fr)); gap: 16px; margin-top: 10px }
figure { margin: 0 } figure svg { display: block; margin: 2px 0 }
figure > div { display: flex; flex-wrap: wrap; gap: 0 5px; align-items: baseline } .line { margin-left: auto }
.tensor { fill: var(--faint); stroke: var(--line) } .block { stroke: var(--card); stroke-width: .7 }
.axis { fill: var(--quiet); font-size: 10px } .number { text-anchor: middle; font-size: 10px } .light { fill: #fff }
.other { color: #77818f }
.ramp { display: inline-block; width: 70px; height: 9px; margin: 0 5px; border-radius: 2px }
.headline { font-size: 17px; font-weight: 600; margin-right: 6px }
.pair { display: flex; flex-wrap: wrap; gap: 0 24px } .pair > div:last-child { flex-basis: 420px }
.pair .n { width: 1% } .pair td:has(.dot) { min-width: 105px }
.pair > div { flex: 1 1 auto; max-width: 100%; min-width: 0; overflow-x: auto }
summary { font-weight: 600; cursor: pointer; margin-top: 10px }
.path { display: flex; gap: 1px; height: 20px; margin: 8px 0 4px; border-radius: 4px; overflow: hidden }
.lanes { display: grid; grid-template-columns: 270px minmax(0, 1fr) 42px 50px; gap: 2px 0; margin-top: 8px;
  font-size: 12px; line-height: 18px; font-variant-numeric: tabular-nums }
.lanes .n { padding: 0 } .rest { grid-column: span 2 }
.name { display: flex; gap: 6px; min-width: 0; white-space: nowrap; padding-right: 8px }
.name :first-child { overflow: hidden; text-overflow: ellipsis }
.lane, .ticks { position: relative; display: block; width: 100%; height: 18px }
.lane { background: var(--faint); overflow: hidden } .lane path { fill: var(--by) }
.waiting { background: var(--stall) } .lane i, .window { position: absolute; height: 100%; min-width: 1px }
.lane i, .path i { background: var(--by); color: #fff; font: 10px/18px Inter, system-ui, sans-serif; text-align: center;
  overflow: hidden; white-space: nowrap }
.lane i { box-shadow: inset -1px 0 color-mix(in srgb, var(--card) 45%, transparent) }
.lane i:hover { filter: brightness(1.2) }
.lane .by-stalled { color: var(--ink) } .path i { font-size: 11px; line-height: 20px }
.window { border-bottom: 3px solid var(--ink); box-sizing: border-box; min-width: 3px }
.ticks span { position: absolute; border-left: 1px solid var(--line); padding-left: 3px; white-space: nowrap;
  font-size: 11px; color: var(--quiet) }
.dot[class*="by-"] { background: var(--by) } .by-stalled { --by: var(--stall) } .by-launch { --by: #77818f }
.by-loading { --by: #0a8aa8 }
.by-control { --by: #b5487f } .by-DRAM { --by: #7c52cc } .by-DMA { --by: #2f74d0 } .by-compute { --by: #16875f }
@media (max-width: 700px) {
  body { padding: 12px 8px } section { padding: 10px } .key { margin-right: 10px }
  .lanes { grid-template-columns: minmax(0, 1fr) 42px 50px; gap: 0 } .name { grid-column: 1 / -1 }
  .lanes .lane i { font-size: 0 } details .lane, details .ticks { grid-column: 1 / -1 } .pair { font-size: 12px }
  .rest, .lanes > :first-child, .ticks span:nth-of-type(even) { display: none }
}
"""
    + f".ramp {{ background: linear-gradient(90deg, {_RAMP}) }}\n"
    + "".join(f".c{index} {{ color: {colour} }}\n" for index, colour in enumerate(COLOURS))
)
