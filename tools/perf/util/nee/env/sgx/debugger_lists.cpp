// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/debugger_lists.hpp"

#include <algorithm>
#include <climits>
#include <unordered_set>

#include "nee/env/read_values.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr size_t MAX_NODES = 4096;

constexpr std::pair<std::string_view, EnclaveSdk> HEADS[] = {
	{"oe_debug_enclaves_list", EnclaveSdk::OpenEnclave},
	{"g_debug_enclave_info_list", EnclaveSdk::IntelSdk},
	{"g_debug_map", EnclaveSdk::Gramine},
};

// Each struct is the start of the runtime's own, as far as it is needed.
struct OeImage {
	uint64_t magic, version, next, path, path_length, base, size;
};

struct OeEnclave : OeImage {
	uint64_t tcs_array, tcs_count, flags, modules;
};

constexpr uint64_t OE_ENCLAVE_MAGIC = 0xabc540ee14fa48ce;
constexpr uint64_t OE_MODULE_MAGIC = 0xf67ae6230a18a2ce;
constexpr uint64_t OE_SIMULATED = 2;

struct SdkEnclave {
	uint64_t next, start, tcs_list;
	uint32_t type, name_size;
	uint64_t name;
};

struct SdkThread {
	uint64_t next;
};

constexpr uint32_t SDK_SIMULATED = 1;

struct GramineImage {
	uint64_t name, bias, next;
};

Range text_at(uint64_t address, uint64_t length)
{
	return {address, address + std::min<uint64_t>(length, PATH_MAX)};
}

// Reads each node once, so a list that loops ends where it does.
class Walk {
public:
	Walk(const Process &process, DebuggerList &list) : process_(process), list_(list) {}

	void read(const ListHead &head)
	{
		const uint64_t first = word_at(process_, head.address);

		switch (head.runtime) {
		case EnclaveSdk::OpenEnclave:
			return follow<OeEnclave>(first, [&](const auto &node) { add(node); });
		case EnclaveSdk::IntelSdk:
			return follow<SdkEnclave>(first, [&](const auto &node) { add(node); });
		case EnclaveSdk::Gramine:
			return follow<GramineImage>(first, [&](const GramineImage &node) {
				list_.images.push_back(
					{node.bias, text_at(node.name, PATH_MAX), {}});
			});
		}
	}

private:
	template <typename Node, typename Visitor>
	void follow(uint64_t address, const Visitor &visit)
	{
		while (address && seen_.insert(address).second) {
			if (seen_.size() > MAX_NODES) {
				list_.too_long = true;
				return;
			}
			const std::optional<Node> node = value_at<Node>(process_, address);
			if (!node)
				return;
			visit(*node);
			address = node->next;
		}
	}

	void add_image(const OeImage &node)
	{
		list_.images.push_back({node.base, text_at(node.path, node.path_length), {}});
	}

	void add(const OeEnclave &node)
	{
		if (node.magic != OE_ENCLAVE_MAGIC)
			return;
		add_image(node);
		if (node.flags & OE_SIMULATED)
			simulate(node.base, node.size, node.tcs_count);
		follow<OeImage>(node.modules, [&](const OeImage &module) {
			if (module.magic == OE_MODULE_MAGIC)
				add_image(module);
		});
	}

	void add(const SdkEnclave &node)
	{
		uint64_t threads = 0;

		list_.images.push_back({node.start, text_at(node.name, node.name_size), {}});
		if (!(node.type & SDK_SIMULATED))
			return;
		follow<SdkThread>(node.tcs_list, [&](const SdkThread &) { threads++; });
		simulate(node.start, 0, threads);
	}

	void simulate(uint64_t base, uint64_t size, uint64_t threads)
	{
		list_.images.back().simulation = {
			{base, base + std::min(size, ~base)}, Enclave::Mode::Simulation, threads};
	}

	const Process &process_;
	DebuggerList &list_;
	std::unordered_set<uint64_t> seen_;
};

} // namespace

std::vector<ListHead> find_list_heads(const ElfImage &elf)
{
	std::vector<ListHead> heads;

	for (const auto &[name, runtime] : HEADS) {
		const auto is_head = [name = name](const Symbol &symbol) {
			return symbol.kind == Symbol::Kind::Data && symbol.name == name;
		};
		const auto found =
			std::find_if(elf.symbols().begin(), elf.symbols().end(), is_head);

		if (found != elf.symbols().end())
			heads.push_back({runtime, found->address});
	}
	return heads;
}

void read_debugger_list(const Process &process, const ListHead &head, DebuggerList &list)
{
	Walk(process, list).read(head);
}

std::string read_path(const Process &process, const ListedImage &image)
{
	const std::string text = process.read(image.path);

	return text.substr(0, text.find('\0'));
}

uint64_t signed_size(const ElfImage &elf)
{
	constexpr std::string_view MAGIC = "\x4c\x0e\x5d\x63\x94\x02\xa8\x86";
	constexpr uint64_t SIZE_OFFSET = 40;
	const std::string_view metadata = table_named(elf.handle(), ".note.sgxmeta");
	const size_t start = metadata.find(MAGIC);

	return start == metadata.npos
		       ? 0
		       : value_in<uint64_t>(metadata, start + SIZE_OFFSET).value_or(0);
}

} // namespace nee
