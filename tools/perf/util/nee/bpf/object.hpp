/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_OBJECT_HPP
#define PERF_NEE_BPF_OBJECT_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

struct bpf_link;
struct bpf_map;
struct bpf_object;
struct bpf_program;

namespace nee {

struct LoadedCode;

struct BpfSettings {
	std::string interface;	 // for tc programs, and XDP programs whose section names none
	std::string cgroup;	 // for cgroup and sockops programs; or else that of `cgroup_member`
	pid_t cgroup_member = 0; // or else the tool itself
	bool usdt_by_libbpf = false; // usdt/FILE:PROVIDER:NAME is a uprobe, and not one of ours
	bool reads_buffers = false;  // the caller will open an ObjectBuffers
	bool verbose = false; // libbpf's warnings and the verifier's log go to standard error
};

struct BpfProgram {
	enum class Hook {
		Kernel, // wherever libbpf puts that section
		Xdp,
		TcIngress,
		TcEgress,
		Cgroup,
		Probe,	 // one of ours, which the caller arms
		TailCall // none: it is in a program array
	};

	std::string name;
	std::string section;
	Hook hook{Hook::Kernel};
	std::string target; // XDP and tc: the interface, if any. Probe: the event, as for -e.
	bpf_program *handle = nullptr;
	int fd = -1;				// once loaded; the object's own
	uint32_t id = 0;			// once loaded
	std::shared_ptr<const LoadedCode> code; // likewise

	bool is_tc() const { return hook == Hook::TcIngress || hook == Hook::TcEgress; }
};

// The name and BTF ids are as declared. libbpf replaces them with those of a pinned map, and
// forgets the ids that the kernel will not take.
struct BpfMap {
	const bpf_map *handle;
	std::string name;
	uint32_t key_type;
	uint32_t value_type; // for a ring or perf buffer, that of its records
	bool shared = false; // it is pinned, and so another program's too
};

struct BpfDeleter {
	void operator()(bpf_link *link) const;
	void operator()(bpf_object *object) const;
};

// Programs stay attached for as long as this lasts.
struct BpfLinks {
	std::vector<std::unique_ptr<bpf_link, BpfDeleter>> by_section;
	std::vector<Fd> others;
};

// A compiled BPF object. Descriptors alone hold what it puts in the kernel, so
// nothing outlives the process.
class BpfObject {
public:
	// Reads the file, and does not touch the kernel.
	static Result<BpfObject> open(const std::string &path, BpfSettings settings = {});
	// A rejection gives the verifier's reason and the source line.
	Status load();
	// Attaches all the programs, or none, except those for probes and tail calls, and
	// perhaps XDP. May be repeated.
	Result<BpfLinks> attach(bool with_xdp = true) const;

	const std::string &path() const { return path_; }
	const std::vector<BpfProgram> &programs() const { return programs_; }
	const std::vector<BpfMap> &maps() const { return maps_; }
	// Null unless the records in its ring buffers have stamps; see record_stamps.hpp.
	const Fd *ring_losses() const { return ring_losses_ ? &ring_losses_ : nullptr; }
	bpf_object *handle() const { return object_.get(); }

private:
	BpfObject() = default;
	void find_tail_calls();
	Status stamp_records();
	Status attach(const BpfProgram &program, BpfLinks &links) const;

	std::string path_;
	BpfSettings settings_;
	std::unique_ptr<bpf_object, BpfDeleter> object_;
	std::vector<BpfProgram> programs_;
	std::vector<BpfMap> maps_;
	Fd ring_losses_;
};

// What to say of an errno from bpf(2): its text, or what is lacking.
std::string bpf_failure_text(int code);

} // namespace nee

#endif
