"""The page's style sheet."""

from aiefold.report.page.orders import RAMP

#: One for each host buffer.
COLOURS = ("#2563eb", "#d9610b", "#0b8f63", "#a23bc4", "#c92a55", "#0a8aa8", "#8a7500")

_RAMP = ", ".join(f"rgb{colour}" for colour in RAMP)

STYLE = (
    """
body { font: 14px/1.45 Inter, system-ui, sans-serif; color: #1c2430; background: #f5f6f8; margin: 0 auto;
  padding: 20px 28px 40px; max-width: 1180px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 15px; margin: 0 0 8px }
p { margin: 4px 0 } code { font: 11.5px ui-monospace, "DejaVu Sans Mono", monospace }
.quiet, .line, th, figcaption { color: #5b6675 } .quiet, .line, figcaption { font-size: 12px }
main { display: flex; flex-wrap: wrap; gap: 14px; margin-top: 14px }
section { background: #fff; border: 1px solid #e0e4ea; border-radius: 10px; padding: 14px 18px; flex: 1 1 100%;
  box-sizing: border-box; min-width: 0; overflow-x: auto }
section.half { flex: 1 1 600px } section.small { flex: 1 1 380px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; margin-bottom: 8px }
th { font-size: 12px; font-weight: 500; white-space: nowrap }
th, td { text-align: left; padding: 4px 8px; border-bottom: 1px solid #edf0f3; overflow-wrap: normal }
.n { padding-right: 14px; text-align: right; white-space: nowrap } .total td { font-weight: 600; border: 0 }
.over { color: #c62828 } .slow { color: #a14a00; font-weight: 600 }
.dot { display: inline-block; width: 9px; height: 9px; border-radius: 50%; background: currentColor; margin-right: 6px }
.key { margin-right: 14px; white-space: nowrap }
.advice { border-left: 3px solid #e8a13a; padding: 0 12px; margin: 8px 0 } .advice code { color: #a14a00 }
.array { display: block; max-width: 100%; margin: 12px auto 0; overflow: visible } svg text { font-size: 11px }
.tile rect { stroke: #aab3c0 } .tile text { text-anchor: middle; fill: #1c2430 }
.core rect { fill: #eef3fd } .mem rect { fill: #eaf6ef } .shim rect { fill: #fdf3e4 }
.idle rect { fill: none; stroke: #e6e9ee } .dashed rect, .dashed path { stroke-dasharray: 4 3 }
.wire { fill: currentColor } .wire path { fill: none; stroke: currentColor; stroke-width: 1.4 }
.array:has(.wire:hover) .wire:not(:hover) { opacity: .12 } .wire:hover path { stroke-width: 3 }
.orders { display: grid; grid-template-columns: repeat(auto-fill, minmax(172px, 1fr)); gap: 16px; margin-top: 10px }
figure { margin: 0 } figure svg { display: block; margin: 2px 0 }
figure > div { display: flex; flex-wrap: wrap; gap: 0 5px; align-items: baseline } .line { margin-left: auto }
.tensor { fill: #f0f2f5; stroke: #c5ccd6 } .block { stroke: #fff; stroke-width: .7 }
.axis { fill: #5b6675; font-size: 10px } .number { text-anchor: middle; font-size: 10px } .light { fill: #fff }
.other { color: #77818f }
.ramp { display: inline-block; width: 70px; height: 9px; margin: 0 5px; border-radius: 2px }
"""
    + f".ramp {{ background: linear-gradient(90deg, {_RAMP}) }}\n"
    + "".join(f".c{index} {{ color: {colour} }}\n" for index, colour in enumerate(COLOURS))
)
