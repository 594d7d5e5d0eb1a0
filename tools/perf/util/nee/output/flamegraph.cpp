// SPDX-License-Identifier: GPL-2.0
#include "nee/output/flamegraph.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bridge/record.h"
#include "nee/output/json.hpp"
#include "nee/record/perf_child.hpp"

namespace nee {
namespace {

constexpr const char *TEMPLATE_NAME = "/d3-flamegraph-base.html";
constexpr const char *SYSTEM_TEMPLATES = "/usr/share/d3-flame-graph";
constexpr const char *STACKS_SLOT = "/** @flamegraph_json **/";
constexpr const char *OPTIONS_SLOT = "/** @options_json **/";

// flamegraph.py can fill in the template, but it lets a symbol's name end the
// <script>, and describes ./perf.data whichever file it has read. In JSON, '<'
// and '*' occur only within strings; the latter is escaped so that no name looks
// like a slot.
void fill(std::string &page, const char *slot, const std::string &json)
{
	std::string escaped;

	for (char c : json)
		escaped += c == '<' || c == '*' ? format("\\u%04x", c) : std::string(1, c);
	page.replace(page.find(slot), strlen(slot), escaped);
}

int run_perf(int argc, const char **argv)
{
	std::vector<const char *> command(argv, argv + argc + 1);

	command.insert(command.begin(), "perf");
	execv("/proc/self/exe", const_cast<char **>(command.data()));
	perror("exec");
	return EXIT_FAILURE;
}

} // namespace

Result<FlameGraph> FlameGraph::prepare(const std::string &path)
{
#ifdef NO_LIBPYTHON
	return fail("--flamegraph runs a Python script, and this perf was built without libpython");
#endif
	FlameGraph graph(NEE_TRY(PendingFile::create(path)));
	std::unique_ptr<char, decltype(&free)> exec_path(nee_exec_path(), free);
	std::string folder = exec_path ? exec_path.get() : "";

	graph.script_ = folder + "/scripts/python/flamegraph.py";
	if (access(graph.script_.c_str(), R_OK))
		return fail_errno("--flamegraph needs %s", graph.script_.c_str());
	for (const char *place : {folder.c_str(), SYSTEM_TEMPLATES}) {
		auto page = read_file(place + std::string(TEMPLATE_NAME));

		if (page && contains(*page, STACKS_SLOT) && contains(*page, OPTIONS_SLOT)) {
			graph.template_ = std::move(*page);
			return graph;
		}
	}
	return fail("--flamegraph needs d3-flame-graph's template, %s, in %s or %s",
		    TEMPLATE_NAME + 1, folder.c_str(), SYSTEM_TEMPLATES);
}

Result<std::string> FlameGraph::fold_stacks(const std::string &recording) const
{
	PendingFile stacks = NEE_TRY(PendingFile::create(file_.destination()));
	PerfChild script = NEE_TRY(PerfChild::start(
		{"script", "--force", "--max-stack=4096", "--input=" + recording,
		 "--script=python:" + script_, "--", "--format=json", "--output=" + stacks.path()},
		run_perf));

	NEE_CHECK(script.wait());
	std::string json = NEE_TRY(read_file(stacks.path()));

	if (json.empty())
		return fail("%s wrote no stacks", script_.c_str());
	return json;
}

Status FlameGraph::write(const std::string &recording, const std::string &context)
{
	std::string page = template_;

	fill(page, STACKS_SLOT, NEE_TRY(fold_stacks(recording)));
	fill(page, OPTIONS_SLOT,
	     "{\"colorscheme\": \"blue-green\", \"context\": " + json_string(context) + "}");
	NEE_CHECK(file_.write(page));
	// Unlike the recording, the page holds no memory of the target, and is made to be shared.
	mode_t mask = umask(0);

	umask(mask);
	fchmod(file_.fd(), DEFFILEMODE & ~mask);
	return file_.commit();
}

} // namespace nee
