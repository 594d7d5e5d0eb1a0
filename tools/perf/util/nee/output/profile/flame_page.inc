// SPDX-License-Identifier: GPL-2.0
// The page of flame_html.cpp. Text reaches it only through textContent and attributes.
R"page(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Flame graph</title>
<style>
body { margin: 0 14px; font: 13px system-ui, sans-serif; color: #1c2026; background: #fff }
header { display: flex; gap: 10px; align-items: center; padding: 10px 0 2px }
h1 { flex: 1; margin: 0; font-size: 14px }
h1, .frame, #hover { overflow: hidden; text-overflow: ellipsis; white-space: pre }
h2 { margin: 0 auto 0 0; font-size: 13px }
input { padding: 4px 8px; border: 1px solid #c4cad3; border-radius: 4px; font: inherit }
#notes, #hover, .matched { color: #5a6472 }
#notes { white-space: pre-line }
#hover { position: sticky; bottom: 0; height: 52px; padding: 4px 0; background: #fff }
.legend { display: flex; flex-wrap: wrap; gap: 4px 14px; margin: 10px 0 6px }
.legend i { display: inline-block; width: 11px; height: 11px; margin-right: 5px }
/* Reversed, so that a tall graph opens at its root. */
.view { display: flex; flex-direction: column-reverse; max-height: calc(100vh - 156px) }
.view { overflow: hidden auto }
.frames { position: relative; flex: none }
.frame { position: absolute; height: 17px; font-size: 12px; line-height: 17px; cursor: pointer }
.frame { text-indent: 3px; border-radius: 2px }
.frame:hover { filter: brightness(.88) }
.faint { opacity: .3 }
.beneath { opacity: .6 }
</style>
<header><h1></h1><input type="search" placeholder="Search names and files"></header>
<div id="notes"></div>
<main></main>
<div id="hover">Click a frame to zoom in, and the bottom one or Escape to zoom out.</div>
<script type="application/json" id="graph">@GRAPH@</script>
<script>
"use strict";
const ROW = 18, LEAST_PIXELS = 1, LEAST_LABEL_PIXELS = 22;
const graph = JSON.parse(document.getElementById("graph").textContent);
const search = document.querySelector("input"), hover = document.getElementById("hover");

function add(parent, tag, properties) {
	return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function unpack([depth, left, width, ...indices]) {
	const [colour, label, name, figures, details] = indices.map(index => graph.texts[index]);
	return {depth, left, width, right: left + width, colour, label, name, figures, details};
}

// A regular expression, or else the text as it is. Case counts only if it has a capital.
function matcher(text) {
	const flags = text === text.toLowerCase() ? "i" : "";
	try {
		const pattern = new RegExp(text, flags);
		return name => name.includes(text) || pattern.test(name);
	} catch {
		return name => name.includes(text);
	}
}

class Panel {
	constructor({heading, legend, boxes}) {
		const section = add(document.querySelector("main"), "section");
		const top = add(section, "div", {className: "legend"});

		add(top, "h2", {textContent: heading});
		this.matched = add(top, "span", {className: "matched"});
		for (const [text, colour] of legend) {
			const entry = add(top, "span");
			add(entry, "i").style.background = colour;
			entry.append(text);
		}
		const view = add(section, "div", {className: "view"});
		this.frames = add(view, "div", {className: "frames"});
		this.boxes = boxes.map(unpack);
		this.focus = this.boxes[0];
	}

	zoom(box) {
		this.focus = box;
		this.draw();
	}

	// Boxes come before those above them, so a match within the last one adds nothing.
	mark(text) {
		const matches = matcher(text);
		let sum = 0, last = {left: 0, right: 0};

		for (const box of this.boxes) {
			box.faint = text && !matches(box.name) && !matches(box.details);
			if (!box.faint && (box.left < last.left || box.left >= last.right)) {
				sum += box.width;
				last = box;
			}
		}
		const share = (100 * sum / this.boxes[0].width).toFixed(1);
		this.matched.textContent = text && `${share}% matches`;
		this.draw();
	}

	draw() {
		const focus = this.focus, scale = this.frames.clientWidth / focus.width;
		const drawn = document.createDocumentFragment();
		let rows = 0;

		for (const box of this.boxes) {
			const left = Math.max(box.left, focus.left);
			const pixels = (Math.min(box.right, focus.right) - left) * scale;

			if (pixels < LEAST_PIXELS)
				continue;
			const frame = add(drawn, "div", {
				className: "frame",
				title: `${box.name} (${box.figures})\n${box.details}`,
				textContent: pixels < LEAST_LABEL_PIXELS ? "" : box.label,
				onclick: () => this.zoom(box),
				onmouseenter: () => hover.textContent = frame.title,
			});
			if (box.faint || box.depth < focus.depth)
				frame.classList.add(box.faint ? "faint" : "beneath");
			const gap = Math.min(1, pixels / 4);
			Object.assign(frame.style, {
				left: `${100 * (left - focus.left) / focus.width}%`,
				width: `calc(${100 * pixels / scale / focus.width}% - ${gap}px)`,
				bottom: `${box.depth * ROW}px`,
				background: box.colour,
			});
			rows = Math.max(rows, box.depth + 1);
		}
		this.frames.style.height = `${rows * ROW}px`;
		this.frames.replaceChildren(drawn);
	}
}

Object.assign(document.querySelector("h1"), {textContent: graph.title, title: graph.title});
document.getElementById("notes").textContent = graph.notes.join("\n");
const panels = graph.panels.map(panel => new Panel(panel));
window.onresize = search.oninput = () => panels.forEach(panel => panel.mark(search.value));
window.onkeydown = ({key}) => key === "Escape" && panels.forEach(p => p.zoom(p.boxes[0]));
window.onresize();
</script>
</html>
)page"
