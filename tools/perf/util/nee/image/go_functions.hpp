/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The table from which Go's runtime names frames and walks stacks, .gopclntab. Every Go program has
 * it, however it was stripped. This reads the formats of Go 1.16 and later, which runtime/symtab.go
 * defines: a header, then names, tables that map each pc to a value, and a record for each
 * function.
 */
#ifndef PERF_NEE_IMAGE_GO_FUNCTIONS_HPP
#define PERF_NEE_IMAGE_GO_FUNCTIONS_HPP

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

struct GoFunction : Range {
	std::string_view name;
	// The caller's stack that its arguments and results take, with room for those in registers.
	uint32_t argument_bytes;
	bool assembly;
	// The compiler made it to adapt a call to another function, which may have the same name.
	bool wrapper;
};

struct GoInlinedCall {
	std::string_view callee;
	const GoFunction *caller;
};

// It comes from ElfImage::go_functions(). Addresses are as linked.
class GoFunctions {
public:
	// Null if the image is not from Go.
	static Result<std::unique_ptr<GoFunctions>> read(const ElfImage &image);

	// By address.
	const std::vector<GoFunction> &all() const { return functions_; }
	// Null for other code, such as the C that cgo links in.
	const GoFunction *holding(uint64_t address) const;
	// Whether compiled functions take arguments in registers, as they have since Go 1.17.
	bool uses_registers() const { return uses_registers_; }
	// Which functions were inlined into which, each pair once. It is for a program without
	// DWARF, and does not say where a copy is entered. Nothing if that cannot be read.
	const std::optional<std::vector<GoInlinedCall>> &inlined_calls() const;

private:
	struct Record;

	explicit GoFunctions(const ElfImage &image) : image_(image) {}
	Status read_header(const Range &table);
	Status read_functions();
	Record record_at(uint64_t offset) const;
	std::string_view name_at(uint64_t offset) const;
	std::vector<uint64_t> module_data() const;
	std::optional<std::vector<GoInlinedCall>> read_inlined_calls(uint64_t function_data) const;

	const ElfImage &image_;
	uint64_t address_ = 0; // of the table
	unsigned format_ = 0;  // the minor version of Go that brought it
	uint64_t function_count_ = 0;
	uint64_t text_ = 0; // what functions' addresses are relative to
	std::string_view names_, pc_tables_, records_;

	std::vector<GoFunction> functions_;
	std::vector<uint32_t> record_offsets_; // of functions_
	bool uses_registers_ = false;
	mutable bool inlined_calls_read_ = false;
	mutable std::optional<std::vector<GoInlinedCall>> inlined_calls_;
};

} // namespace nee

#endif
