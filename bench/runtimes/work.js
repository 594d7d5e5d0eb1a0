// SPDX-License-Identifier: GPL-2.0
// usage: node work.js rounds N | seconds N
// Builds, sorts and walks trees. Once it is warm, it prints the CPU seconds of every 20 rounds.
function build(depth, seed) {
	if (!depth)
		return { key: String(seed * 2654435761 % 100003) };
	return { left: build(depth - 1, seed * 2), right: build(depth - 1, seed * 2 + 1) };
}

function collect(tree, keys) {
	if (tree.key)
		keys.push(tree.key);
	else
		[tree.left, tree.right].forEach(branch => collect(branch, keys));
	return keys;
}

const round = () => collect(build(12, 1), []).sort((a, b) => a.length - b.length || a - b).length;
const now = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e6;
const [unit, amount] = process.argv.slice(2);

for (let warming = 0; warming < 50; warming++)
	round();
const start = now(), times = [];
while ((unit == "rounds" ? 20 * times.length : now() - start) < amount) {
	const before = now();
	for (let done = 0; done < 20; done++)
		round();
	times.push(now() - before);
}
console.log(times.join("\n"));
