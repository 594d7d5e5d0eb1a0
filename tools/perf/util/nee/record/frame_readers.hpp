/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_FRAME_READERS_HPP
#define PERF_NEE_RECORD_FRAME_READERS_HPP

#include <map>
#include <memory>

#include "nee/bridge/growing_file.h"
#include "nee/env/runtimes/frame_reader.hpp"
#include "nee/probe/code_log.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// The FrameReader of each recorded process that has one. They are shown the samples as perf record
// writes them, and are kept until the recording has been finished.
class FrameReaders {
public:
	// Starts a reader when a runtime's file is loaded, and stops it when the program ends.
	void follow(const CodeRecord &record, const Process::MemoryReader &read);
	// Whether any process is being read.
	bool active() const { return !live_.empty(); }
	// Takes one that is not in the file. The next call of the other preview() ends its batch.
	void preview(const nee_sample &sample);
	// Takes the samples that the file has gained; with `all`, however many they are.
	void preview(int header, int file, bool all = false);
	// The next file that preview() is given is a new one.
	void start_new_file() { file_.reset(); }
	void forget_before(uint64_t time);

	// Null if the process had none then.
	FrameReader *find(pid_t pid, uint64_t time) const;
	std::vector<std::string> warnings() const;

private:
	struct Reader {
		std::shared_ptr<FrameReader> frames;
		uint64_t since = 0;
		uint64_t until = UINT64_MAX;
	};
	struct Live {
		Process process{};
		Reader *reader;
	};

	std::multimap<pid_t, Reader> readers_;
	std::map<pid_t, Live> live_;
	std::shared_ptr<nee_growing_file> file_;
	uint64_t batches_ = 0;
};

// What a FrameReader is shown of a sample, less the kernel's chain.
SampledStack sampled_stack(const nee_sample &sample);

// The --call-graph to use for `asked`, given what the target has loaded so far. A runtime's frames
// can be read only from a dump, so it may need a larger one, unless the user has chosen a size.
std::string call_graph_for(const std::string &asked, const Target &target, const CodeLog &log);
// The most that a reader of what has been loaded so far needs, as FrameReader::top_bytes().
uint32_t top_bytes_for(const CodeLog &log);

} // namespace nee

#endif
