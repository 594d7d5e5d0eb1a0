// SPDX-License-Identifier: GPL-2.0
#include "nee/record/code_store.hpp"

#include <cinttypes>
#include <filesystem>
#include <random>

#include "nee/base/pending_file.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/rewrite.h"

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

Status copy_with_build_id(const ElfImage &image, const std::string &path, const std::string &id)
{
	return image.build_id().empty() ? store(path, with_build_id(image, id))
					: store(path, image.bytes());
}

} // namespace

CodeStore::CodeStore(const std::string &folder) : folder_(absolute(folder))
{
	std::random_device device;
	uint64_t recording = std::uniform_int_distribution<uint64_t>()(device);

	function_file_ = {format("%s/%016" PRIx64 "/jit", folder_.c_str(), recording),
			  make_build_id(recording)};
}

Result<StoredFile> CodeStore::copy_image(const ElfImage &image) const
{
	// By content, since a stripped file has the build id of the whole one.
	uint64_t digest = std::hash<std::string_view>()(image.bytes());
	std::string folder = format("%s/%016" PRIx64 "/", folder_.c_str(), digest);
	StoredFile stored = {folder + std::string(base_name(image.path())), image.build_id()};

	if (stored.build_id.empty())
		stored.build_id = make_build_id(digest);
	NEE_CHECK(copy_with_build_id(image, stored.path, stored.build_id));
	// perf follows .gnu_debuglink into .debug/ beside the file.
	if (const ElfImage *debug = image.debug_file())
		NEE_CHECK(copy_with_build_id(
			*debug, folder + ".debug/" + std::string(base_name(debug->path())),
			stored.build_id));
	return stored;
}

const StoredFile &CodeStore::add_image(const ElfImage &image)
{
	auto [entry, added] = images_.try_emplace(&image);

	if (!added)
		return entry->second;
	auto copy = copy_image(image);

	if (!copy)
		warnings_.push_back(format("%s; keep %s, which the recording refers to",
					   copy.error().message.c_str(), image.path().c_str()));
	entry->second = copy ? *copy : StoredFile{absolute(image.path()), image.build_id()};
	return entry->second;
}

uint64_t CodeStore::add_function(const CodeUnit &function)
{
	auto [entry, added] = offsets_.try_emplace(&function, next_offset_);

	if (added) {
		functions_.push_back({printable(function.name), next_offset_, function.size()});
		next_offset_ += function.size();
	}
	return entry->second;
}

std::vector<std::string> CodeStore::finish()
{
	if (functions_.empty())
		return warnings_;
	Status stored =
		store(function_file_.path, make_symbol_file(functions_, function_file_.build_id));

	if (!stored)
		warnings_.push_back(stored.error().message + "; generated code will have no names");
	return warnings_;
}

} // namespace nee
