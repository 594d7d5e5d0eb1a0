// SPDX-License-Identifier: GPL-2.0
#include "nee/image/debug_files.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <lzma.h>
#include <type_traits>

#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

// libdebuginfod takes its time limit from this variable, and has none by default.
constexpr const char *TIME_LIMIT_VARIABLE = "DEBUGINFOD_MAXTIME";
constexpr const char *DOWNLOAD_SECONDS = "15";
constexpr size_t MAX_EMBEDDED_BYTES = 256 << 20;
constexpr const char *DEBUGINFOD_LIBRARY = "libdebuginfod.so.1";

struct Debuginfod {
	decltype(&debuginfod_begin) begin;
	decltype(&debuginfod_find_debuginfo) find_debuginfo;
	decltype(&debuginfod_end) end;
};

// The library brings some thirty others with it, so it is loaded only to ask a server.
Result<Debuginfod> load_debuginfod()
{
	void *const library = dlopen(DEBUGINFOD_LIBRARY, RTLD_LAZY);
	const auto find = [&](auto &function, const char *name) {
		function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, name));
		return function != nullptr;
	};
	Debuginfod functions{};

	if (!library || !find(functions.begin, "debuginfod_begin") ||
	    !find(functions.find_debuginfo, "debuginfod_find_debuginfo") ||
	    !find(functions.end, "debuginfod_end"))
		return fail("%s is set, but no server can be asked: %s", DEBUGINFOD_URLS_ENV_VAR,
			    dlerror());
	return functions;
}

} // namespace

std::string path_by_build_id(std::string_view build_id)
{
	std::string path = std::string(DEBUG_FOLDER) + "/.build-id/";
	for (size_t at = 0; at < build_id.size(); at++)
		path += format(at ? "%02x" : "%02x/", uint8_t(build_id[at]));
	return path + ".debug";
}

std::string folder_of(const std::string &path)
{
	return path.substr(0, path.rfind('/') + 1);
}

Status search_files(const ElfImage &image, const std::vector<std::string> &paths,
		    const std::function<Status(FoundFile)> &take)
{
	std::optional<Error> first;
	for (const std::string &path : paths) {
		Result<Fd> file = image.open_beside(path);
		if (!file && (file.error().code == ENOENT || file.error().code == ENOTDIR))
			continue;
		const Status taken = file ? take({std::move(*file), path}) : file.error();
		if (taken)
			return {};
		if (!first)
			first = taken.error();
	}
	return first.value_or(Error{"it was not found", ENOENT});
}

Result<FoundFile> download_by_build_id(std::string_view build_id)
{
	// A target may be held meanwhile, so slow servers are waited for only once.
	static bool too_slow;
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (!servers || trim(servers).empty() || build_id.empty())
		return Error{"no debuginfod server was asked", ENOENT};
	if (too_slow)
		return Error{"debuginfod was too slow with an earlier file", ETIME};

	const Debuginfod library = NEE_TRY(load_debuginfod());
	const std::unique_ptr<debuginfod_client, decltype(library.end)> client(library.begin(),
									       library.end);
	if (!client)
		return fail("libdebuginfod cannot start");
	// Cancelling from a progress callback would leave "no such file" in the client's cache.
	const bool users_limit = getenv(TIME_LIMIT_VARIABLE);
	setenv(TIME_LIMIT_VARIABLE, DOWNLOAD_SECONDS, false);
	const std::string seconds = getenv(TIME_LIMIT_VARIABLE);
	char *path = nullptr;
	const int fd = library.find_debuginfo(
		client.get(), reinterpret_cast<const unsigned char *>(build_id.data()),
		build_id.size(), &path);
	if (!users_limit)
		unsetenv(TIME_LIMIT_VARIABLE);

	too_slow = fd == -ETIME;
	if (too_slow)
		return Error{
			format("debuginfod took more than %s s; fetch it first with debuginfod-find, or raise %s",
			       seconds.c_str(), TIME_LIMIT_VARIABLE),
			ETIME};
	if (fd < 0)
		return Error{format("debuginfod: %s", strerror(-fd)), -fd};
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	FoundFile file{Fd(fd), path};
	free(path);
	return file;
}

Result<std::string> embedded_symbol_file(const ElfImage &image)
{
	const std::string_view packed = table_named(image.handle(), ".gnu_debugdata");
	std::string file;
	if (packed.empty())
		return file;

	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_EMBEDDED_BYTES, 0);
	stream.next_in = reinterpret_cast<const uint8_t *>(packed.data());
	stream.avail_in = packed.size();
	while (status == LZMA_OK && file.size() < MAX_EMBEDDED_BYTES) {
		file.resize(std::min(2 * file.size() + packed.size(), MAX_EMBEDDED_BYTES));
		stream.next_out = reinterpret_cast<uint8_t *>(file.data()) + stream.total_out;
		stream.avail_out = file.size() - stream.total_out;
		status = lzma_code(&stream, LZMA_FINISH);
	}
	file.resize(stream.total_out);
	lzma_end(&stream);
	if (status == LZMA_OK || status == LZMA_MEMLIMIT_ERROR)
		return fail("it takes more than %zu MiB", MAX_EMBEDDED_BYTES >> 20);
	if (status != LZMA_STREAM_END)
		return fail("its xz data is damaged");
	return file;
}

} // namespace nee
