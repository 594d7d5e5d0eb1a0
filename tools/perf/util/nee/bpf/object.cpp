// SPDX-License-Identifier: GPL-2.0
/*
 * libbpf opens and loads the object. What is added here is where each program goes: the section
 * names for our probes, and the interface or cgroup that libbpf leaves to its caller. Every
 * attachment is a BPF link, so that it ends with the tool.
 */
#include "nee/bpf/object.hpp"

#include <algorithm>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <net/if.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bpf/assembler.hpp"
#include "nee/bpf/buffers/record_stamps.hpp"
#include "nee/bpf/cgroups.hpp"
#include "nee/bpf/loaded_code.hpp"
#include "nee/bpf/pinned_maps.hpp"
#include "nee/bpf/verifier_log.hpp"

namespace nee {
namespace {

using Hook = BpfProgram::Hook;

// The most that every kernel takes. Only what is written becomes memory.
constexpr size_t LOG_BYTES = (1 << 24) - 1;
// A ring buffer is emptied a hundred times a second, and not whenever it has a record.
constexpr uint32_t LEAST_RING_BYTES = 8 << 20;

// Collects libbpf's warnings while it lives: they hold causes that errno does not.
class LibbpfWarnings {
public:
	LibbpfWarnings() : previous_(libbpf_set_print(collect)) { text_.clear(); }
	LibbpfWarnings(const LibbpfWarnings &) = delete;
	~LibbpfWarnings() { libbpf_set_print(previous_); }

	static const std::string &all() { return text_; }
	static std::string cause(int code)
	{
		std::string_view rest = text_;
		std::string_view line = take_line(rest);
		consume(line, "libbpf: ");
		return line.empty() || code == EPERM || code == ENOSYS ? bpf_failure_text(code)
								       : std::string(line);
	}

private:
	__attribute__((format(printf, 2, 0))) static int
	collect(libbpf_print_level level, const char *format, va_list arguments)
	{
		if (level == LIBBPF_WARN)
			text_ += vformat(format, arguments);
		return 0;
	}

	static inline std::string text_;
	libbpf_print_fn_t previous_;
};

void print_lines(std::string_view text)
{
	while (!text.empty())
		fprintf(stderr, "%s\n", printable(take_line(text)).c_str());
}

// Besides PROVIDER:NAME, there is libbpf's FILE:PROVIDER:NAME.
bool names_file(std::string_view usdt)
{
	return std::count(usdt.begin(), usdt.end(), ':') == 2;
}

std::string usdt_event(std::string_view name)
{
	if (!names_file(name))
		return "usdt:" + std::string(name);
	const size_t colon = name.find(':');
	return "usdt:" + std::string(name.substr(colon + 1)) + "@" +
	       std::string(name.substr(0, colon));
}

// libbpf knows those with a direction only from version 1.3.
bool is_tc_section(std::string_view section)
{
	if (consume(section, "tc/") || consume(section, "tcx/"))
		return section == "ingress" || section == "egress";
	return section == "tc" || section == "classifier";
}

bool goes_on_cgroup(const bpf_program *program)
{
	const std::string_view section = bpf_program__section_name(program);
	return bpf_program__type(program) != BPF_PROG_TYPE_UNSPEC &&
	       (starts_with(section, "cgroup") || starts_with(section, "sockops") ||
		starts_with(section, "lsm_cgroup"));
}

Result<BpfProgram> classify(bpf_program *handle, const BpfSettings &settings)
{
	BpfProgram program;
	program.handle = handle;
	program.name = bpf_program__name(handle);
	program.section = bpf_program__section_name(handle);
	const bpf_prog_type type = bpf_program__type(handle);

	std::string_view rest = program.section;
	if (consume(rest, "elwfp/") || consume(rest, "lwfp/")) {
		program.hook = Hook::Probe;
		program.target = "elwfp:" + std::string(rest);
		bpf_program__set_type(handle, BPF_PROG_TYPE_KPROBE);
	} else if (consume(rest, "usdt/") && !(settings.usdt_by_libbpf && names_file(rest))) {
		program.hook = Hook::Probe;
		program.target = usdt_event(rest);
		// Later libbpfs load this section for multi-uprobes, unless its type has changed.
		bpf_program__set_type(handle, BPF_PROG_TYPE_UNSPEC);
		bpf_program__set_type(handle, BPF_PROG_TYPE_KPROBE);
	} else if (type == BPF_PROG_TYPE_XDP) {
		program.hook = Hook::Xdp;
		program.target = settings.interface;
	} else if (type == BPF_PROG_TYPE_UNSPEC && consume(rest, "xdp/")) {
		program.hook = Hook::Xdp;
		program.target = settings.interface.empty() ? rest : settings.interface;
		bpf_program__set_type(handle, BPF_PROG_TYPE_XDP);
		bpf_program__set_expected_attach_type(handle, BPF_XDP);
	} else if (is_tc_section(rest)) {
		program.hook = ends_with(rest, "egress") ? Hook::TcEgress : Hook::TcIngress;
		program.target = settings.interface;
		bpf_program__set_type(handle, BPF_PROG_TYPE_SCHED_CLS);
	} else if (goes_on_cgroup(handle)) {
		program.hook = Hook::Cgroup;
	} else if (type == BPF_PROG_TYPE_UNSPEC) {
		return fail("program %s is in section '%s', which names no kind of hook",
			    program.name.c_str(), program.section.c_str());
	}
	return program;
}

uint32_t id_of(int program)
{
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	return bpf_obj_get_info_by_fd(program, &info, &size) ? 0 : info.id;
}

// The kernel would refuse a buffer whose declaration gives the type of its records.
void prepare_buffer(bpf_map *map, bool will_be_read)
{
	if (bpf_map__type(map) == BPF_MAP_TYPE_PERF_EVENT_ARRAY)
		bpf_map__set_value_size(map, sizeof(int));
	if (bpf_map__type(map) != BPF_MAP_TYPE_RINGBUF)
		return;
	bpf_map__set_value_size(map, 0);
	if (will_be_read && bpf_map__max_entries(map) < LEAST_RING_BYTES)
		bpf_map__set_max_entries(map, LEAST_RING_BYTES);
}

std::shared_ptr<const LoadedCode> code_of(const BpfProgram &program)
{
	const bpf_insn *start = bpf_program__insns(program.handle);
	return std::make_shared<LoadedCode>(
		LoadedCode{program.name, {start, start + bpf_program__insn_cnt(program.handle)}});
}

// Visits each slot of the object's program arrays that has a program, with that program's id.
template <typename Visit>
void for_each_tail_call(const std::vector<BpfMap> &maps, const Visit &visit)
{
	for (const BpfMap &map : maps) {
		if (bpf_map__type(map.handle) != BPF_MAP_TYPE_PROG_ARRAY)
			continue;
		const int array = bpf_map__fd(map.handle);
		for (uint32_t slot = 0, id; slot < bpf_map__max_entries(map.handle); slot++) {
			if (!bpf_map_lookup_elem(array, &slot, &id))
				visit(array, slot, id);
		}
	}
}

Result<Fd> attach_to_interface(const BpfProgram &program)
{
	const char *interface = program.target.c_str();
	const bool xdp = program.hook == Hook::Xdp;
	if (program.target.empty())
		return fail("it needs an interface; give --interface%s",
			    xdp ? ", or use SEC(\"xdp/NAME\")" : "");
	const unsigned index = if_nametoindex(interface);
	if (!index)
		return fail("there is no interface '%s'", interface);

	const auto tc_side = program.hook == Hook::TcEgress ? BPF_TCX_EGRESS : BPF_TCX_INGRESS;
	if (Fd link{bpf_link_create(program.fd, int(index), xdp ? BPF_XDP : tc_side, nullptr)})
		return link;
	if (xdp && (errno == EBUSY || errno == EEXIST))
		return fail("%s has an XDP program already", interface);
	if (!xdp && errno == EINVAL)
		return fail("tc programs need Linux 6.6, whose links end with the tool");
	return fail_errno("%s", interface);
}

Result<Fd> attach_to_cgroup(const BpfProgram &program, const BpfSettings &settings)
{
	const Fd cgroup =
		NEE_TRY(settings.cgroup.empty() ? open_cgroup_of(settings.cgroup_member ?: getpid())
						: open_cgroup(settings.cgroup));
	if (Fd link{bpf_link_create(program.fd, cgroup.get(),
				    bpf_program__expected_attach_type(program.handle), nullptr)})
		return link;
	if (errno == EPERM)
		return fail("its cgroup, or one above, has a program there that allows no others");
	return fail_errno("its cgroup");
}

Result<bpf_link *> attach_by_section(const BpfProgram &program)
{
	if (bpf_link *link = bpf_program__attach(program.handle))
		return link;
	const int code = errno;
	if (code == EOPNOTSUPP && LibbpfWarnings::all().empty())
		return fail("the section does not say where it goes");
	if (code == ENOENT)
		return Error{"this kernel has no such hook", code};
	return Error{LibbpfWarnings::cause(code), code};
}

} // namespace

std::string bpf_failure_text(int code)
{
	if (code == ENOPKG)
		return "this perf was built without libbpf";
	if (code == ENOSYS)
		return "this kernel was built without CONFIG_BPF_SYSCALL";
	if (code == EPERM && geteuid())
		return "BPF needs root, or CAP_BPF and CAP_PERFMON";
	return strerror(code);
}

void BpfDeleter::operator()(bpf_link *link) const
{
	bpf_link__destroy(link);
}

void BpfDeleter::operator()(bpf_object *object) const
{
	bpf_object__close(object);
}

Result<BpfObject> BpfObject::open(const std::string &path, BpfSettings settings)
{
	NEE_CHECK(open_regular(path));
	const LibbpfWarnings warnings;
	BpfObject object;
	object.path_ = path;
	object.settings_ = std::move(settings);
	object.object_.reset(bpf_object__open_file(path.c_str(), nullptr));
	if (!object.object_ && errno == ENOPKG)
		return fail("%s: %s", path.c_str(), bpf_failure_text(ENOPKG).c_str());
	if (!object.object_)
		return fail("%s is not a usable BPF object (clang -target bpf -g -O2 -c): %s",
			    path.c_str(), warnings.cause(errno).c_str());

	bpf_program *handle;
	bpf_object__for_each_program(handle, object.handle())
	{
		if (!bpf_program__autoload(handle))
			continue;
		Result<BpfProgram> program = classify(handle, object.settings_);
		if (!program)
			return fail("%s: %s", path.c_str(), program.error().message.c_str());
		object.programs_.push_back(std::move(*program));
	}
	if (object.programs_.empty())
		return fail("%s holds no BPF program", path.c_str());

	bpf_map *map;
	bpf_object__for_each_map(map, object.handle())
	{
		object.maps_.push_back({map, bpf_map__name(map), bpf_map__btf_key_type_id(map),
					bpf_map__btf_value_type_id(map)});
		prepare_buffer(map, object.settings_.reads_buffers);
	}
	return object;
}

Status BpfObject::load()
{
	// libbpf asks for a log only after a failure, so one at most is written.
	std::vector<std::unique_ptr<char, decltype(&free)>> logs;
	for (const BpfProgram &program : programs_) {
		logs.emplace_back(static_cast<char *>(calloc(1, LOG_BYTES)), free);
		if (!logs.back())
			return fail("out of memory");
		bpf_program__set_log_buf(program.handle, logs.back().get(), LOG_BYTES);
	}

	const LibbpfWarnings warnings;
	const Result<std::set<const bpf_map *>> adopted = adopt_pinned_maps(handle());
	if (!adopted)
		return fail("%s: %s", path_.c_str(), adopted.error().message.c_str());
	for (BpfMap &map : maps_)
		map.shared = adopted->count(map.handle);
	const int code = -bpf_object__load(handle());
	if (!code) {
		for (BpfProgram &program : programs_) {
			program.fd = bpf_program__fd(program.handle);
			program.id = id_of(program.fd);
			program.code = code_of(program);
		}
		find_tail_calls();
		// Without stamps, the records can still be read.
		if (const Status stamped = settings_.reads_buffers ? stamp_records() : Status();
		    !stamped && settings_.verbose)
			print_lines(path_ +
				    ": cannot stamp its records: " + stamped.error().message);
		return {};
	}

	auto error = fail("cannot load %s: %s", path_.c_str(), warnings.cause(code).c_str());
	const char *log = "";
	for (size_t index = 0; index < logs.size(); index++) {
		const auto rejection = parse_verifier_log(logs[index].get());
		if (rejection.reason.empty())
			continue;
		log = logs[index].get();
		error = fail("%s: the verifier refused %s: %s%s", path_.c_str(),
			     programs_[index].name.c_str(), rejection.text().c_str(),
			     settings_.verbose ? "" : " (-v shows its log)");
	}
	if (settings_.verbose)
		print_lines(error.message + "\n" + log + warnings.all());
	error.code = code;
	return error;
}

void BpfObject::find_tail_calls()
{
	for_each_tail_call(maps_, [&](int, uint32_t, uint32_t id) {
		for (BpfProgram &program : programs_) {
			if (program.id == id)
				program.hook = Hook::TailCall;
		}
	});
}

// A ring buffer's records all have stamps or none has, so all programs are replaced or none is.
Status BpfObject::stamp_records()
{
	for (const BpfMap &map : maps_) {
		if (map.shared && bpf_map__type(map.handle) == BPF_MAP_TYPE_RINGBUF)
			return fail("%s is pinned, and its reader does not expect stamps",
				    map.name.c_str());
	}
	Fd losses = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERCPU_ARRAY, "nee_losses",
					   sizeof(uint32_t), sizeof(uint64_t), 1));
	std::map<uint32_t, StampingProgram> copies; // by the id of the original
	for (const BpfProgram &program : programs_) {
		if (writes_ring_records(*program.code))
			copies.emplace(program.id, NEE_TRY(load_with_stamps(program, losses)));
	}

	for_each_tail_call(maps_, [&](int array, uint32_t slot, uint32_t id) {
		if (const int copy = copies.count(id) ? copies.at(id).program.get() : -1; copy >= 0)
			bpf_map_update_elem(array, &slot, &copy, BPF_ANY);
	});
	for (BpfProgram &program : programs_) {
		const auto copy = copies.find(program.id);
		if (copy == copies.end())
			continue;
		// libbpf attaches whatever its own descriptor refers to.
		dup3(copy->second.program.get(), program.fd, O_CLOEXEC);
		program.id = id_of(program.fd);
		program.code = copy->second.code;
	}
	ring_losses_ = std::move(losses);
	return {};
}

Status BpfObject::attach(const BpfProgram &program, BpfLinks &links) const
{
	if (program.hook == Hook::Kernel)
		links.by_section.emplace_back(NEE_TRY(attach_by_section(program)));
	else if (program.hook == Hook::Cgroup)
		links.others.push_back(NEE_TRY(attach_to_cgroup(program, settings_)));
	else if (program.hook == Hook::Xdp || program.is_tc())
		links.others.push_back(NEE_TRY(attach_to_interface(program)));
	return {};
}

Result<BpfLinks> BpfObject::attach(bool with_xdp) const
{
	BpfLinks links;
	for (const BpfProgram &program : programs_) {
		if (program.hook == Hook::Xdp && !with_xdp)
			continue;
		const LibbpfWarnings warnings;
		if (const Status attached = attach(program, links); !attached)
			return Error{format("%s: cannot attach %s to '%s': %s", path_.c_str(),
					    program.name.c_str(), program.section.c_str(),
					    attached.error().message.c_str()),
				     attached.error().code};
	}
	return links;
}

} // namespace nee
