// SPDX-License-Identifier: GPL-2.0
// pprof's format: a gzipped perftools.profiles.Profile. Each event has two columns of values,
// its samples and the sum of their periods. Ids count from one.
#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <zlib.h>

#include "nee/base/text.hpp"
#include "nee/output/profile/formats.hpp"
#include "nee/record/profile/numbering.hpp"

namespace nee {
namespace {

using Message = protozero::pbf_writer;

// The numbers of the fields in profile.proto.
enum Field : protozero::pbf_tag_type {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING_TABLE = 6,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
	VALUE_TYPE = 1,
	VALUE_UNIT = 2,
	SAMPLE_LOCATION_ID = 1,
	SAMPLE_VALUE = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_STR = 2,
	MAPPING_ID = 1,
	MAPPING_FILENAME = 5,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_INLINE_FRAMES = 10,
	LOCATION_ID = 1,
	LOCATION_MAPPING_ID = 2,
	LOCATION_LINE = 4,
	LINE_FUNCTION_ID = 1,
	LINE_LINE = 2,
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_FILENAME = 4,
	FUNCTION_START_LINE = 5,
};

class PprofWriter {
public:
	explicit PprofWriter(const Profile &profile) : profile_(profile) { strings_.of(""); }

	const std::string &write()
	{
		write_types();
		number_main_binary();
		for (size_t event = 0; event < profile_.events.size(); event++) {
			for (const auto &[where, weight] : profile_.events[event].weights)
				write_sample(event, profile_.threads[where.first], where.second,
					     weight);
		}
		write_locations();
		write_functions();
		write_mappings();
		out_.add_uint64(PROFILE_TIME_NANOS, profile_.start_date);
		out_.add_uint64(PROFILE_DURATION_NANOS, profile_.last_time - profile_.first_time);
		out_.add_uint64(PROFILE_COMMENT, strings_.of(profile_.command_line));
		for (const std::string &warning : profile_.warnings)
			out_.add_uint64(PROFILE_COMMENT, strings_.of(warning));
		// A reader may refuse a string that is not UTF-8.
		for (const std::string &text : strings_.keys())
			out_.add_string(PROFILE_STRING_TABLE, printable(text));
		return bytes_;
	}

private:
	void write_type(Field field, const std::string &type, const char *unit)
	{
		Message message(out_, field);

		message.add_uint64(VALUE_TYPE, strings_.of(type));
		message.add_uint64(VALUE_UNIT, strings_.of(unit));
	}

	// Servers know a profile of CPU time by the names that Go gives its own.
	void write_types()
	{
		const bool alone = profile_.events.size() == 1;

		for (const ProfileEvent &event : profile_.events) {
			const std::string type = alone && event.is_clock ? "cpu" : event.name;
			const char *unit = event.is_clock ? "nanoseconds" : "count";

			write_type(PROFILE_SAMPLE_TYPE, alone ? "samples" : type + " samples",
				   "count");
			write_type(PROFILE_SAMPLE_TYPE, type, unit);
			if (&event != &profile_.events.front())
				continue;
			write_type(PROFILE_PERIOD_TYPE, type, unit);
			out_.add_uint64(PROFILE_PERIOD, event.total.period / event.total.samples);
			out_.add_uint64(PROFILE_DEFAULT_SAMPLE_TYPE, strings_.of(type));
		}
		if (profile_.events.empty())
			write_type(PROFILE_SAMPLE_TYPE, "samples", "count");
	}

	// pprof names the profile after its first mapping.
	void number_main_binary()
	{
		for (const ProfileFunction &function : profile_.functions) {
			if (base_name(function.binary) == profile_.threads.back().command)
				mappings_.of(function.binary);
		}
	}

	// A location is a frame with all that are inlined in it, innermost first.
	std::vector<uint64_t> locations_of(uint32_t stack)
	{
		std::vector<uint64_t> ids;
		std::vector<uint32_t> frames;

		while (stack != NO_CALLER) {
			frames.push_back(profile_.stacks[stack].frame);
			stack = profile_.stacks[stack].caller;
			if (stack == NO_CALLER || !profile_.frames[frames.back()].inlined) {
				ids.push_back(locations_.of(frames) + 1);
				frames.clear();
			}
		}
		return ids;
	}

	void write_sample(size_t event, const ProfileThread &thread, uint32_t stack,
			  const Weight &weight)
	{
		const std::vector<uint64_t> locations = locations_of(stack);
		const std::pair<const char *, std::string> labels[] = {
			{"host", profile_.host},
			{"command", thread.command},
			{"pid", std::to_string(thread.pid)},
			{"thread", thread.name},
			{"tid", std::to_string(thread.tid)},
			{"code", name_of(profile_.frames[profile_.stacks[stack].frame].kind)},
		};
		std::vector<uint64_t> values(2 * profile_.events.size());
		Message sample(out_, PROFILE_SAMPLE);

		values[2 * event] = weight.samples;
		values[2 * event + 1] = weight.period;
		sample.add_packed_uint64(SAMPLE_LOCATION_ID, locations.begin(), locations.end());
		sample.add_packed_uint64(SAMPLE_VALUE, values.begin(), values.end());
		for (const auto &[key, text] : labels) {
			if (text.empty())
				continue;
			Message label(sample, SAMPLE_LABEL);

			label.add_uint64(LABEL_KEY, strings_.of(key));
			label.add_uint64(LABEL_STR, strings_.of(text));
		}
	}

	uint64_t mapping_of(const ProfileFrame &frame)
	{
		const std::string &binary = profile_.functions[frame.function].binary;

		return mappings_.of(binary.empty() ? format("[%s]", name_of(frame.kind)) : binary) +
		       1;
	}

	void write_locations()
	{
		uint64_t id = 0;

		for (const std::vector<uint32_t> &frames : locations_.keys()) {
			Message location(out_, PROFILE_LOCATION);

			location.add_uint64(LOCATION_ID, ++id);
			location.add_uint64(LOCATION_MAPPING_ID,
					    mapping_of(profile_.frames[frames.back()]));
			for (const uint32_t index : frames) {
				const ProfileFrame &frame = profile_.frames[index];
				Message line(location, LOCATION_LINE);

				line.add_uint64(LINE_FUNCTION_ID,
						functions_.of({frame.function, frame.file}) + 1);
				line.add_uint64(LINE_LINE, frame.line);
			}
		}
	}

	// With a system name, pprof would demangle the name again and cut out what is in brackets.
	void write_functions()
	{
		uint64_t id = 0;

		for (const auto &[index, file] : functions_.keys()) {
			Message function(out_, PROFILE_FUNCTION);

			function.add_uint64(FUNCTION_ID, ++id);
			function.add_uint64(FUNCTION_NAME,
					    strings_.of(profile_.functions[index].name));
			function.add_uint64(FUNCTION_FILENAME, strings_.of(file));
			function.add_uint64(FUNCTION_START_LINE,
					    profile_.functions[index].first_line);
		}
	}

	void write_mappings()
	{
		uint64_t id = 0;

		for (const std::string &binary : mappings_.keys()) {
			Message mapping(out_, PROFILE_MAPPING);

			mapping.add_uint64(MAPPING_ID, ++id);
			mapping.add_uint64(MAPPING_FILENAME, strings_.of(binary));
			// It has functions, files, lines and inlined frames, so no reader looks for
			// them.
			for (uint32_t has = MAPPING_HAS_FUNCTIONS; has <= MAPPING_HAS_INLINE_FRAMES;
			     has++)
				mapping.add_bool(has, true);
		}
	}

	const Profile &profile_;
	std::string bytes_;
	Message out_{bytes_};
	Numbering<std::string> strings_;
	Numbering<std::string> mappings_;
	Numbering<std::vector<uint32_t>> locations_;
	Numbering<std::pair<uint32_t, std::string>> functions_; // one for each file with its lines
};

Status gzip(const std::string &bytes, std::string &out)
{
	constexpr int GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8;
	z_stream stream = {};

	if (bytes.size() > INT32_MAX)
		return fail("the profile is over 2 GiB, which is more than pprof's format holds");
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return fail("out of memory");
	out.resize(deflateBound(&stream, bytes.size()));
	stream.next_in = reinterpret_cast<Bytef *>(const_cast<char *>(bytes.data()));
	stream.avail_in = bytes.size();
	stream.next_out = reinterpret_cast<Bytef *>(out.data());
	stream.avail_out = out.size();
	const int result = deflate(&stream, Z_FINISH);

	out.resize(stream.total_out);
	deflateEnd(&stream);
	return result == Z_STREAM_END ? Status() : fail("cannot compress: %s", zError(result));
}

} // namespace

Status write_pprof(const Profile &profile, ExportFile &file)
{
	return gzip(PprofWriter(profile).write(), file.text());
}

} // namespace nee
