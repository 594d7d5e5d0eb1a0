/* SPDX-License-Identifier: GPL-2.0 */
// Reads HotSpot's classes and methods. They may be unloaded meanwhile, so nothing is trusted.
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_METHODS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_METHODS_HPP

#include <functional>
#include <vector>

#include "nee/env/runtimes/hotspot/hotspot_layout.hpp"

namespace nee {

// States of a class.
constexpr uint8_t CLASS_LOADED = 1, CLASS_LINKED = 2;

struct JavaMethod {
	uint64_t address = 0; // of its Method
	uint64_t pool = 0;
	Range bytecode;
	uint64_t tables_end = 0; // its tables lie between the bytecode and this
	uint32_t tables = 0;	 // a bit for each that it has
	uint16_t access = 0;
	bool intrinsic = false; // the compilers replace its calls with code of their own
	std::string holder = {}, name = {}, descriptor = {}; // as in a class file

	bool is_static() const { return access & 0x8; }
	bool is_synchronized() const { return access & 0x20; }
	bool is_native() const { return access & 0x100; }
	bool is_abstract() const { return access & 0x400; }
	// As in HotSpot's perf map.
	std::string full_name() const;
};

// The bytecode from an index on is from this line of the source.
struct JavaLine {
	uint32_t index;
	uint32_t line;
};

// The numbers of HotSpot's CompressedReadStream. Past the end it gives zeros.
class JavaNumbers {
public:
	JavaNumbers(const HotspotLayout &layout, std::string_view bytes, uint64_t start = 0);

	uint8_t byte() { return next_ < bytes_.size() ? bytes_[next_++] : 0; }
	uint32_t number();
	int32_t signed_number();

private:
	std::string_view bytes_;
	uint64_t next_;
	uint8_t least_; // from JDK 20, no byte of a number is zero
};

class JavaMethods {
public:
	JavaMethods(const Process &process, const HotspotLayout &layout)
		: process_(process), layout_(layout)
	{
	}

	// Nothing if no Method is at the address.
	std::optional<JavaMethod> method_at(uint64_t address) const;
	// Quicker than to read it again.
	bool is_unchanged(const JavaMethod &method) const;

	// The rest needs the layout's details.

	// With its package's folders; empty if the class does not say.
	std::string source_file(const JavaMethod &method) const;
	std::vector<JavaLine> lines(const JavaMethod &method) const;
	// One for each of `slots`, which are the parameters' places among the local variables.
	// They are empty unless the class was compiled with -g or -parameters.
	std::vector<std::string> parameter_names(const JavaMethod &method,
						 const std::vector<unsigned> &slots) const;

	void for_each_class(const std::function<void(uint64_t)> &visit) const;
	std::string class_name(uint64_t klass) const;
	// Until it is, none of its methods can run.
	bool is_linked(uint64_t klass) const;
	// Their addresses. Empty for an array, or a class that is still being parsed.
	std::vector<uint64_t> methods_of(uint64_t klass) const;
	// Where an object of the class has that field; zero if it has none.
	uint64_t field_offset(uint64_t klass, std::string_view name) const;

private:
	std::string symbol_at(uint64_t pointer) const;
	std::string constant(uint64_t pool, uint64_t index) const;

	const Process &process_;
	const HotspotLayout &layout_;
};

// Zero if there is none.
uint32_t line_at(const std::vector<JavaLine> &lines, uint32_t index);

} // namespace nee

#endif
