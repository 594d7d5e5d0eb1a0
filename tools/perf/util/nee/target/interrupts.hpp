/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_INTERRUPTS_HPP
#define PERF_NEE_TARGET_INTERRUPTS_HPP

#include <csignal>
#include <optional>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

struct Interrupt {
	int signal;
	bool from_terminal; // and so sent to the whole process group
};

// The signals that ask a run to end: SIGINT, SIGTERM and SIGHUP. From open() until close()
// they are blocked, and can be read from fd().
class Interrupts {
public:
	Interrupts() = default;
	Interrupts(const Interrupts &) = delete;
	Interrupts &operator=(const Interrupts &) = delete;
	~Interrupts() { close(); }

	Status open();
	void close();
	int fd() const { return fd_.get(); }
	// Does not wait.
	std::optional<Interrupt> take() const;

private:
	Fd fd_;
	sigset_t blocked_before_ = {};
};

} // namespace nee

#endif
