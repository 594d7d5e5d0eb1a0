// SPDX-License-Identifier: GPL-2.0
#include "nee/record/code_store.hpp"

#include <algorithm>
#include <cinttypes>
#include <filesystem>
#include <random>
#include <zlib.h>

#include "nee/base/pending_file.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/rewrite.h"
#include "nee/image/plain_names.hpp"

namespace nee {
namespace {

std::string make_build_id(uint64_t seed)
{
	std::mt19937_64 generator(seed);
	std::string id(NEE_BUILD_ID_BYTES, '\0');

	for (char &byte : id)
		byte = static_cast<char>(generator());
	return id;
}

std::string absolute(const std::string &path)
{
	std::error_code ignored;

	return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

Status store(const std::filesystem::path &path, std::string_view bytes)
{
	std::error_code error;

	std::filesystem::create_directories(path.parent_path(), error);
	if (error)
		return fail("cannot create %s: %s", path.parent_path().c_str(),
			    error.message().c_str());
	PendingFile file = NEE_TRY(PendingFile::create(path));

	NEE_CHECK(file.write(bytes));
	return file.commit();
}

Result<std::string> contents_of(const ElfImage &image)
{
	std::string bytes(image.size(), '\0');

	NEE_CHECK(image.read(0, bytes.size(), bytes.data()));
	return bytes;
}

std::vector<NamedCode> functions_of(const ElfImage &image)
{
	std::vector<NamedCode> functions;

	for (const Symbol &symbol : image.symbols()) {
		if (symbol.kind != Symbol::Kind::Data)
			functions.push_back(
				{printable(demangle(symbol.name)), symbol.address, symbol.size});
	}
	return functions;
}

// With offsets in the file in place of addresses.
std::vector<NamedCode> functions_by_offset(const ElfImage &image)
{
	std::vector<NamedCode> functions;

	for (const NamedCode &function : functions_of(image)) {
		for (const Segment &segment : image.segments()) {
			const uint64_t offset = function.address - segment.address;

			if (offset < segment.file_size)
				functions.push_back(
					{function.name, segment.offset + offset, function.size});
		}
	}
	return functions;
}

uint64_t digest_of(std::string_view bytes)
{
	return std::hash<std::string_view>()(bytes);
}

uint64_t digest_of(const std::vector<NamedCode> &symbols)
{
	uint64_t digest = 0;

	for (const NamedCode &symbol : symbols)
		digest = digest * 31 + (digest_of(symbol.name) ^ symbol.address) + symbol.size;
	return digest;
}

} // namespace

CodeStore::CodeStore(const std::string &folder) : folder_(absolute(folder)) {}

StoredFile CodeStore::reserve(std::string_view name) const
{
	std::random_device device;

	return place_for(std::uniform_int_distribution<uint64_t>()(device), "jit", name);
}

void CodeStore::fill(const StoredFile &reserved, std::string_view bytes)
{
	if (const Status stored = store(reserved.path, bytes); !stored)
		warnings_.push_back(stored.error().message + "; generated code will have no names");
}

StoredFile CodeStore::place_for(uint64_t digest, std::string_view kind, std::string_view name) const
{
	return {format("%s/%016" PRIx64 ".", folder_.c_str(), digest)
			.append(kind)
			.append("/")
			.append(name),
		make_build_id(digest)};
}

Result<StoredFile> CodeStore::store_symbols(std::string_view kind, std::string_view name,
					    const std::vector<NamedCode> &symbols) const
{
	StoredFile stored = place_for(digest_of(symbols), kind, name);

	NEE_CHECK(store(stored.path, make_symbol_file(symbols, stored.build_id)));
	return stored;
}

Result<StoredFile> CodeStore::copy_image(const ElfImage &image, std::string_view kind) const
{
	const std::string name(base_name(image.path()));
	Result<std::string> bytes = contents_of(image);

	if (!bytes)
		return store_symbols(kind, name, functions_by_offset(image));
	ElfEdits edits;

	if (image.has_names_unknown_to_perf())
		edits.symbols = functions_of(image);
	// By content, since a stripped file has the build id of the whole one.
	StoredFile stored = place_for(digest_of(*bytes) ^ digest_of(edits.symbols), kind, name);

	// Under the old id, perf would take the old symbols from its cache or a debug package.
	if (image.build_id().empty() || !edits.symbols.empty())
		edits.build_id = stored.build_id;
	else
		stored.build_id = image.build_id();

	const ElfImage *debug = image.debug_file();

	if (auto debug_bytes = debug ? contents_of(*debug) : Error()) {
		const std::string copy = edit_elf(*debug, std::move(*debug_bytes), edits);

		// perf follows .gnu_debuglink into .debug/ beside the file.
		edits.debug_link = name + ".debug";
		edits.debug_checksum =
			crc32_z(0, reinterpret_cast<const Bytef *>(copy.data()), copy.size());
		NEE_CHECK(store(std::filesystem::path(stored.path).replace_filename(".debug") /
					edits.debug_link,
				copy));
	}
	const bool edited = !edits.build_id.empty() || !edits.debug_link.empty();

	NEE_CHECK(store(stored.path,
			edited ? edit_elf(image, std::move(*bytes), edits) : std::move(*bytes)));
	return stored;
}

const StoredFile &CodeStore::add_image(const ElfImage &image, std::string_view kind)
{
	auto [entry, added] = images_.try_emplace(&image);

	if (!added)
		return entry->second;
	auto copy = copy_image(image, kind);

	if (!copy)
		warnings_.push_back(format("%s; keep %s, which the recording refers to",
					   copy.error().message.c_str(), image.path().c_str()));
	entry->second = copy ? *copy : StoredFile{absolute(image.path()), image.build_id()};
	return entry->second;
}

void CodeStore::add_function(const FunctionFile::Pieces &pieces, const FunctionFile::Namer &name_at)
{
	for (const bool code : {true, false}) {
		FunctionFile::Pieces own;

		std::copy_if(pieces.begin(), pieces.end(), std::back_inserter(own),
			     [&](const CodeUnit *piece) {
				     return FunctionFile::has_code(*piece) == code;
			     });
		if (own.empty())
			continue;
		auto &[stored, file] = functions_[FunctionFile::group_of(own)];
		uint64_t offset = file.add(own, name_at);

		if (stored.path.empty())
			stored = reserve("jit");
		for (const CodeUnit *piece : own)
			places_[piece] = {&stored, std::exchange(offset, offset + piece->size())};
	}
}

const CodeStore::Place *CodeStore::find_function(const CodeUnit &piece) const
{
	const auto found = places_.find(&piece);

	return found == places_.end() ? nullptr : &found->second;
}

const StoredFile &CodeStore::marker_file(const char *name, const char *symbol)
{
	if (const auto known = markers_.find(symbol); known != markers_.end())
		return known->second;
	const auto stored = store_symbols("file", name, {{symbol, MARKER_OFFSET, 1}});

	if (!stored)
		warnings_.push_back(format("%s; %s will show as [unknown]",
					   stored.error().message.c_str(), symbol));
	return markers_[symbol] = stored ? *stored : StoredFile{symbol, ""};
}

std::vector<std::string> CodeStore::finish()
{
	for (const auto &[group, functions] : functions_)
		fill(functions.first, functions.second.bytes(functions.first.build_id));
	return warnings_;
}

} // namespace nee
