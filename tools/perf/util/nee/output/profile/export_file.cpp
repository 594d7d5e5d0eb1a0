// SPDX-License-Identifier: GPL-2.0
#include "nee/output/profile/export_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "nee/output/output_file.hpp"
#include "nee/record/profile/stack_reader.hpp"

namespace nee {

Result<ExportFile> ExportFile::create(const std::string &path)
{
	ExportFile output;

	if (path == "-")
		return output;
	if (is_recording(path))
		return fail("%s is a recording, which an export would overwrite", path.c_str());
	output.file_.emplace(NEE_TRY(PendingFile::create(path)));
	const mode_t mask = umask(0);

	umask(mask);
	// Unlike the recording, an export holds no memory of the target, and is made to be shared.
	fchmod(output.file_->fd(), DEFFILEMODE & ~mask);
	return output;
}

void ExportFile::flush()
{
	if (written_)
		written_ = file_ ? file_->write(text_)
				 : OutputFile(STDOUT_FILENO, "the export").write(text_);
	text_.clear();
}

void ExportFile::spill()
{
	constexpr size_t BUFFER_BYTES = 1 << 16;

	if (text_.size() >= BUFFER_BYTES)
		flush();
}

Status ExportFile::commit()
{
	flush();
	NEE_CHECK(written_);
	return file_ ? file_->commit() : Status();
}

} // namespace nee
