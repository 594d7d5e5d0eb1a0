/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_VERIFIER_LOG_HPP
#define PERF_NEE_BPF_VERIFIER_LOG_HPP

#include <string>
#include <string_view>

namespace nee {

// Why the verifier refused a program. What its log does not say is empty.
struct Rejection {
	std::string reason;
	std::string place; // FILE:LINE
	std::string source;

	// All of it, in one line.
	std::string text() const;
};

Rejection parse_verifier_log(std::string_view log);

} // namespace nee

#endif
