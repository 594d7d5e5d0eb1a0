// SPDX-License-Identifier: GPL-2.0
#include "nee/image/jitdump.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <elf.h>
#include <map>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/arch/x86_64/elf_machine.hpp"
#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr uint32_t MAGIC = 0x4a695444;
// The specification's title says 2, its text says 1, and runtimes write either.
constexpr uint32_t NEWEST_VERSION = 2;
constexpr uint64_t ARCH_TIMESTAMP = 1;

enum RecordKind {
	CODE_LOAD = 0,
	CODE_MOVE = 1,
	DEBUG_INFO = 2,
	UNWINDING_INFO = 4
};

struct FileHeader {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct RecordHeader {
	uint32_t kind, size;
	uint64_t time;
};

struct CodeLoad {
	uint32_t pid, tid;
	uint64_t vma, address, size, index;
};

struct CodeMove {
	uint32_t pid, tid;
	uint64_t vma, old_address, address, size, index;
};

struct DebugInfoHeader {
	uint64_t address, entries;
};

// Followed by its file's name.
struct DebugEntry {
	uint64_t address;
	uint32_t line, discriminator;
};

// Followed by an .eh_frame, and then its .eh_frame_hdr.
struct UnwindingHeader {
	uint64_t size, index_size, mapped_size;
};

// Empty unless all of it can be read and kept.
std::string read_range(int fd, const Range &range)
{
	std::string bytes(FunctionCopy::has_room(range.size()) ? range.size() : 0, '\0');
	if (!bytes.empty() &&
	    pread(fd, bytes.data(), bytes.size(), range.start) != ssize_t(bytes.size()))
		bytes.clear();
	return bytes;
}

std::string parse_unwinding(std::string_view body)
{
	const auto header = value_at<UnwindingHeader>(body, 0);
	if (header.index_size >= header.size || header.size > body.size() - sizeof(header))
		return {};
	return std::string(body.substr(sizeof(header), header.size - header.index_size));
}

void parse_lines(std::string_view body, const JitRecord &function, uint64_t bias,
		 FunctionCopy &copy)
{
	constexpr std::string_view SAME_FILE = "\xff";
	const auto header = value_at<DebugInfoHeader>(body, 0);
	std::map<std::string_view, uint32_t> files;
	std::string_view file;
	size_t at = sizeof(header);

	for (uint64_t left = header.address == function.address ? header.entries : 0;
	     left && at + sizeof(DebugEntry) < body.size(); left--) {
		const auto entry = value_at<DebugEntry>(body, at);
		const std::string_view name = string_at(body, at + sizeof(entry));
		const uint64_t offset = entry.address - bias - function.address;

		at += sizeof(entry) + name.size() + 1;
		file = name == SAME_FILE ? file : name;
		if (offset >= function.size || file.empty())
			continue;
		const auto [known, added] = files.try_emplace(file, copy.files.size());
		if (added)
			copy.files.emplace_back(file);
		copy.lines.push_back({uint32_t(offset), entry.line, known->second});
	}
	std::stable_sort(copy.lines.begin(), copy.lines.end(),
			 [](const auto &a, const auto &b) { return a.offset < b.offset; });
}

template <typename T>
bool read_at(int fd, uint64_t offset, T &value)
{
	return pread(fd, &value, sizeof(value), offset) == sizeof(value);
}

template <typename Fields>
Result<Fields> take_fields(std::string_view &body)
{
	Fields fields{};
	if (body.size() < sizeof(fields))
		return fail("it is too short for its fields");
	memcpy(&fields, body.data(), sizeof(fields));
	body.remove_prefix(sizeof(fields));
	if (fields.size > UINT64_MAX - fields.address)
		return fail("its code runs past the end of memory");
	return fields;
}

// `body` is the start of the `size` bytes that follow the header.
Result<JitRecord> parse_load(std::string_view body, uint64_t size)
{
	const CodeLoad load = NEE_TRY(take_fields<CodeLoad>(body));
	const size_t length = body.substr(0, JitdumpReader::MAX_NAME_BYTES + 1).find('\0');
	if (length == std::string_view::npos)
		return fail("its name has no end within the record, or within %zu KiB",
			    JitdumpReader::MAX_NAME_BYTES >> 10);
	if (load.size > size - sizeof(load) - length - 1)
		return fail("it is too short for its %" PRIu64 " bytes of code", load.size);
	const size_t first_bytes = std::min<uint64_t>(load.size, JitdumpReader::FIRST_BYTES);
	return JitRecord{0,
			 load.address,
			 load.size,
			 std::nullopt,
			 body.substr(0, length),
			 body.substr(length + 1, first_bytes)};
}

Result<JitRecord> parse_move(std::string_view body)
{
	const CodeMove move = NEE_TRY(take_fields<CodeMove>(body));
	return JitRecord{0, move.address, move.size, move.old_address, {}, {}};
}

} // namespace

Status JitdumpReader::read_header(int fd)
{
	FileHeader header;
	if (!read_at(fd, 0, header))
		return {};
	broken_ = true;
	if (header.magic == __builtin_bswap32(MAGIC))
		return fail("header: it is from a big-endian machine");
	if (header.magic != MAGIC)
		return fail("header: its magic number is %#x, so this is no jitdump", header.magic);
	if (header.version > NEWEST_VERSION)
		return fail("header: version %u is unknown", header.version);
	if (header.size < sizeof(header) || header.size > MAX_RECORD_BYTES)
		return fail("header: its size, %u, is impossible", header.size);
	if (header.machine != arch::ELF_MACHINE && header.machine != EM_NONE)
		return fail("header: its code is for machine %u, and not %s", header.machine,
			    arch::ELF_MACHINE_NAME);
	broken_ = false;
	nanoseconds_ = !(header.flags & ARCH_TIMESTAMP);
	offset_ = header.size;
	return {};
}

Status JitdumpReader::read_record(int fd, uint32_t kind, uint32_t size, uint64_t time,
				  const Visitor &visit)
{
	const uint64_t start = offset_ + sizeof(RecordHeader);
	if (kind == DEBUG_INFO || kind == UNWINDING_INFO)
		(kind == DEBUG_INFO ? lines_ : unwinding_) = {start, start + size};
	if (kind != CODE_LOAD && kind != CODE_MOVE)
		return {};
	char bytes[sizeof(CodeLoad) + MAX_NAME_BYTES + 1 + FIRST_BYTES];
	const ssize_t length = pread(fd, bytes, std::min<size_t>(size, sizeof(bytes)), start);
	if (length < 0)
		return fail_errno("cannot read it");
	const std::string_view body(bytes, length);
	JitRecord record = NEE_TRY(kind == CODE_LOAD ? parse_load(body, size) : parse_move(body));
	record.time = nanoseconds_ ? time : 0;
	record.code_offset = start + sizeof(CodeLoad) + record.name.size() + 1;
	auto status = visit(record);
	if (kind == CODE_LOAD)
		lines_ = unwinding_ = {};
	return status;
}

FunctionCopy JitdumpReader::copy_of(int fd, const JitRecord &record, uint64_t line_bias) const
{
	FunctionCopy copy{read_range(fd, {record.code_offset, record.code_offset + record.size}),
			  parse_unwinding(read_range(fd, unwinding_))};
	parse_lines(read_range(fd, lines_), record, line_bias, copy);
	return copy;
}

Status JitdumpReader::read(int fd, const Visitor &visit)
{
	struct stat status;
	if (broken_)
		return {};
	if (fstat(fd, &status))
		return fail_errno("fstat");
	if (uint64_t(status.st_size) < file_size_)
		*this = {};
	file_size_ = status.st_size;
	if (!offset_)
		NEE_CHECK(read_header(fd));

	Status first;
	RecordHeader header;
	while (offset_ && offset_ < file_size_ && read_at(fd, offset_, header)) {
		broken_ = header.size < sizeof(header) || header.size > MAX_RECORD_BYTES;
		if (broken_)
			return at_record(
				format("its size, %u, is impossible, so the rest is ignored",
				       header.size));
		broken_ = records_ == MAX_RECORDS;
		if (broken_)
			return at_record("it is past the limit, so the rest is ignored");
		if (header.size > file_size_ - offset_)
			break;
		const Status taken = read_record(fd, header.kind, header.size - sizeof(header),
						 header.time, visit);
		if (!taken && first)
			first = at_record(taken.error().message);
		offset_ += header.size;
		records_++;
	}
	return first;
}

Status JitdumpReader::check_end() const
{
	if (broken_ || offset_ == file_size_)
		return {};
	if (!records_ && (!offset_ || offset_ > file_size_))
		return fail("header: the file ends inside it");
	return at_record("the file ends inside it, so the newest names are missing");
}

Error JitdumpReader::at_record(const std::string &cause) const
{
	return fail("record %" PRIu64 " at offset %#" PRIx64 ": %s", records_ + 1, offset_,
		    cause.c_str());
}

} // namespace nee
