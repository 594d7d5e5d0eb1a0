/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_OUTPUT_FILE_HPP
#define PERF_NEE_OUTPUT_OUTPUT_FILE_HPP

#include <string>
#include <string_view>

#include "nee/base/system.hpp"

namespace nee {

// Where rows go: a standard stream, or the file of -o.
class OutputFile {
public:
	// `what` names the content in an error, as in "the trace".
	OutputFile(int stream, const char *what);
	// An empty path, or "-", leaves it the stream.
	Status redirect(const std::string &path, bool append);

	int fd() const { return file_ ? file_.get() : stream_; }
	bool is_file() const { return bool(file_); }
	bool is_pipe() const { return is_pipe_; }
	// Waits until all is written. The error's code is EPIPE if the reader has gone.
	Status write(std::string_view lines) const;

private:
	int stream_;
	const char *what_;
	Fd file_;
	bool is_pipe_;
};

// From now on, a closed pipe or a limit on file size fails a write and does not kill the tool.
// A launched command is not affected.
void survive_failed_writes();

} // namespace nee

#endif
