/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel cannot say which of our probes a program is on. So the probe's name is put in a map
 * that is bound to the program, where any other run of the tool can find it.
 */
#ifndef PERF_NEE_BPF_PROBE_LABEL_HPP
#define PERF_NEE_BPF_PROBE_LABEL_HPP

#include <string>
#include <vector>

#include "nee/base/system.hpp"

namespace nee {

// A failure to label is ignored, since the program works without.
class ProbeLabel {
public:
	explicit ProbeLabel(const std::string &event);
	void put_on(int program) const;

private:
	Fd map_;
};

std::vector<std::string> probe_labels_of(const Fd &program);

} // namespace nee

#endif
