// SPDX-License-Identifier: GPL-2.0
// The Firefox Profiler's processed format, which unlike Gecko's own has weights. The profiler
// upgrades older versions as it loads them. A table is an object of columns, and each thread has
// its own; here a "thread" is one event's samples of one thread. Times are in milliseconds.
#include "nee/base/json.hpp"
#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/output/profile/formats.hpp"
#include "nee/record/profile/numbering.hpp"

namespace nee {
namespace {

constexpr int PROCESSED_VERSION = 56, GECKO_VERSION = 31;
constexpr int NONE = -1, LIBRARY_RESOURCE = 1;
// By CodeKind. The profiler takes the grey one for its default.
constexpr const char *COLOURS[CODE_KINDS] = {"purple", "green",	  "lightgreen", "blue",
					     "yellow", "magenta", "orange",	"grey"};

Json::Fixed milliseconds(uint64_t ns)
{
	return {double(ns) / NS_PER_MS, 6};
}

std::optional<unsigned> known(unsigned line)
{
	return line ? std::optional(line) : std::nullopt;
}

// The rows of the profile's tables that one thread uses.
struct ThreadRows {
	Numbering<uint32_t> stacks; // callers first
	Numbering<uint32_t> frames;
	Numbering<uint32_t> functions;
	Numbering<std::string> binaries;
	std::map<uint32_t, std::string> files; // by function
	uint64_t samples = 0;
};

class FirefoxWriter {
public:
	FirefoxWriter(const Profile &profile, ExportFile &file)
		: profile_(profile), file_(file), json_(file.text())
	{
	}

	Status write()
	{
		json_.begin_object();
		write_meta();
		json_.key("threads").begin_array();
		for (uint32_t event = 0; event < profile_.events.size(); event++) {
			const auto &weights = profile_.events[event].weights;

			for (auto next = weights.begin(); next != weights.end();) {
				const uint32_t thread = next->first.first;
				ThreadRows rows;

				for (; next != weights.end() && next->first.first == thread; ++next)
					add_stack(rows, next->first.second, next->second);
				NEE_CHECK(write_thread({event, thread}, rows));
			}
		}
		json_.end_array();
		write_libraries();
		json_.key("shared").begin_object().key("stringArray").array(strings_.keys());
		json_.end_object().end_object();
		return {};
	}

private:
	void write_meta()
	{
		const ProfileEvent *first =
			profile_.events.empty() ? nullptr : &profile_.events.front();
		const uint64_t interval = first && first->is_clock
						  ? first->total.period / first->total.samples
						  : NS_PER_MS;

		json_.key("meta").begin_object();
		json_.member("preprocessedProfileVersion", PROCESSED_VERSION);
		json_.member("version", GECKO_VERSION).member("importedFrom", "perf nee");
		json_.member("product", "perf nee").member("oscpu", profile_.host);
		json_.member("arguments", profile_.command_line);
		json_.member("interval", milliseconds(interval));
		json_.member("startTime", milliseconds(profile_.start_date));
		json_.member("processType", 0).member("stackwalk", 1).member("symbolicated", true);
		json_.member("usesOnlyOneStackType", true);
		json_.member("sourceCodeIsNotOnSearchfox", true);
		empty_columns({"markerSchema"});
		json_.key("categories").begin_array();
		for (size_t kind = 0; kind < CODE_KINDS; kind++) {
			json_.begin_object().member("name", name_of(CodeKind(kind)));
			json_.member("color", COLOURS[kind]).key("subcategories");
			json_.begin_array()
				.value("Other")
				.value("Inlined")
				.end_array()
				.end_object();
		}
		json_.end_array().end_object();
	}

	void add_stack(ThreadRows &rows, uint32_t stack, const Weight &weight) const
	{
		std::vector<uint32_t> path;

		rows.samples += weight.samples;
		for (; stack != NO_CALLER && !rows.stacks.has(stack);
		     stack = profile_.stacks[stack].caller)
			path.push_back(stack);
		for (size_t i = path.size(); i--;) {
			const uint32_t index = profile_.stacks[path[i]].frame;
			const ProfileFrame &frame = profile_.frames[index];

			rows.stacks.of(path[i]);
			rows.frames.of(index);
			rows.functions.of(frame.function);
			if (!frame.file.empty())
				rows.files.try_emplace(frame.function, frame.file);
		}
	}

	template <typename Key, typename Cell>
	void column(const char *name, const Numbering<Key> &rows, const Cell &cell)
	{
		json_.key(name).begin_array();
		for (const Key &key : rows.keys()) {
			json_.value(cell(key));
			file_.spill();
		}
		json_.end_array();
	}

	template <typename Key, typename Value>
	void constant_columns(std::initializer_list<const char *> names, const Numbering<Key> &rows,
			      Value value)
	{
		for (const char *name : names)
			column(name, rows, [value](const Key &) { return value; });
	}

	void empty_columns(std::initializer_list<const char *> names)
	{
		for (const char *name : names)
			json_.key(name).begin_array().end_array();
	}

	void begin_table(const char *name, size_t length)
	{
		json_.key(name).begin_object().member("length", length);
	}

	Status write_thread(const Timeline::Track &track, ThreadRows &rows)
	{
		const ProfileThread &thread = profile_.threads[track.second];
		const std::string &event = profile_.events[track.first].name;

		json_.begin_object().member("processType", "default");
		json_.member("name", profile_.events.size() > 1 ? thread.name + " (" + event + ")"
								: thread.name);
		json_.member("processName", thread.command);
		json_.member("pid", std::to_string(thread.pid)).member("tid", thread.tid);
		json_.member("isMainThread", thread.pid == thread.tid && !track.first);
		json_.member("processStartupTime", 0).member("processShutdownTime", nullptr);
		json_.member("registerTime", 0).member("unregisterTime", nullptr);
		empty_columns({"pausedRanges"});
		NEE_CHECK(write_samples(track, rows));
		write_stacks(rows);
		write_frames(rows);
		write_functions(rows);
		write_resources(rows);
		begin_table("markers", 0);
		empty_columns({"category", "data", "endTime", "name", "phase", "startTime"});
		json_.end_object();
		begin_table("nativeSymbols", 0);
		empty_columns({"address", "functionSize", "libIndex", "name"});
		json_.end_object().end_object();
		return {};
	}

	Status write_samples(const Timeline::Track &track, ThreadRows &rows)
	{
		using Sample = Timeline::Sample;
		const bool is_clock = profile_.events[track.first].is_clock;
		const auto write_column = [&](const char *name, const auto &cell) {
			json_.key(name).begin_array();
			Status read = profile_.timeline->for_each(track, [&](const Sample &sample) {
				json_.value(cell(sample));
				file_.spill();
			});

			json_.end_array();
			return read;
		};

		begin_table("samples", rows.samples);
		json_.member("weightType", is_clock ? "tracing-ms" : "samples");
		NEE_CHECK(write_column("stack", [&](const Sample &sample) {
			return rows.stacks.of(sample.stack);
		}));
		NEE_CHECK(write_column("time", [&](const Sample &sample) {
			return milliseconds(sample.time - profile_.first_time);
		}));
		NEE_CHECK(write_column("weight", [&](const Sample &sample) {
			return is_clock ? milliseconds(sample.period)
					: Json::Fixed{double(sample.period), 0};
		}));
		json_.end_object();
		return {};
	}

	void write_stacks(ThreadRows &rows)
	{
		begin_table("stackTable", rows.stacks.keys().size());
		column("frame", rows.stacks, [&](uint32_t stack) {
			return rows.frames.of(profile_.stacks[stack].frame);
		});
		column("prefix", rows.stacks, [&](uint32_t stack) {
			const uint32_t caller = profile_.stacks[stack].caller;

			return caller == NO_CALLER ? std::nullopt
						   : std::optional(rows.stacks.of(caller));
		});
		json_.end_object();
	}

	void write_frames(ThreadRows &rows)
	{
		const std::vector<ProfileFrame> &frames = profile_.frames;

		begin_table("frameTable", rows.frames.keys().size());
		column("func", rows.frames,
		       [&](uint32_t i) { return rows.functions.of(frames[i].function); });
		column("category", rows.frames, [&](uint32_t i) { return int(frames[i].kind); });
		column("subcategory", rows.frames,
		       [&](uint32_t i) { return int(frames[i].inlined); });
		column("line", rows.frames, [&](uint32_t i) { return known(frames[i].line); });
		constant_columns({"address"}, rows.frames, NONE);
		constant_columns({"inlineDepth"}, rows.frames, 0);
		constant_columns({"nativeSymbol", "innerWindowID", "column"}, rows.frames, nullptr);
		json_.end_object();
	}

	void write_functions(ThreadRows &rows)
	{
		const std::vector<ProfileFunction> &functions = profile_.functions;

		begin_table("funcTable", rows.functions.keys().size());
		column("name", rows.functions,
		       [&](uint32_t i) { return strings_.of(functions[i].name); });
		column("fileName", rows.functions, [&](uint32_t i) {
			return rows.files.count(i) ? std::optional(strings_.of(rows.files[i]))
						   : std::nullopt;
		});
		column("lineNumber", rows.functions,
		       [&](uint32_t i) { return known(functions[i].first_line); });
		column("resource", rows.functions, [&](uint32_t i) {
			const std::string &binary = functions[i].binary;

			return binary.empty() ? NONE : int(rows.binaries.of(binary));
		});
		constant_columns({"isJS", "relevantForJS"}, rows.functions, false);
		constant_columns({"columnNumber"}, rows.functions, nullptr);
		json_.end_object();
	}

	void write_resources(const ThreadRows &rows)
	{
		begin_table("resourceTable", rows.binaries.keys().size());
		column("lib", rows.binaries,
		       [&](const std::string &binary) { return libraries_.of(binary); });
		column("name", rows.binaries, [&](const std::string &binary) {
			return strings_.of(std::string(base_name(binary)));
		});
		constant_columns({"host"}, rows.binaries, nullptr);
		constant_columns({"type"}, rows.binaries, LIBRARY_RESOURCE);
		json_.end_object();
	}

	void write_libraries()
	{
		json_.key("libs").begin_array();
		for (const std::string &path : libraries_.keys()) {
			json_.begin_object().member("name", base_name(path)).member("path", path);
			json_.member("debugName", base_name(path)).member("debugPath", path);
			json_.member("arch", "").member("breakpadId", "").member("codeId", nullptr);
			json_.end_object();
		}
		json_.end_array();
	}

	const Profile &profile_;
	ExportFile &file_;
	Json json_;
	Numbering<std::string> strings_;
	Numbering<std::string> libraries_;
};

} // namespace

Status write_firefox(const Profile &profile, ExportFile &file)
{
	return FirefoxWriter(profile, file).write();
}

} // namespace nee
