// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>

#include "nee/base/utf16.hpp"
#include "nee/env/runtimes/v8/wasm_exports.hpp"

namespace nee {
namespace {

using namespace std::string_view_literals;

TEST(Utf16, TextComesBackFromTheFormInWhichItIsStored)
{
	for (const auto &[text, length, one_byte] :
	     {std::tuple("", 0U, true), {"café", 4, true}, {"日本", 2, false}, {"a😀", 3, false}}) {
		const StoredText stored(text);

		EXPECT_EQ(stored.length, length);
		EXPECT_EQ(stored.one_byte, one_byte);
		EXPECT_EQ(to_utf8(code_units(stored.bytes, one_byte)), text);
	}
	EXPECT_EQ(StoredText("é", false).bytes, "\xe9\0"sv);
}

TEST(Utf16, HalfOfAPairIsReplaced)
{
	EXPECT_EQ(to_utf8(u"\xde00-\xd83d"), "\ufffd-\ufffd");
}

TEST(WasmExports, EachFunctionTakesItsFirstNameAndACutSectionGivesNoOther)
{
	// A memory, function 200 under two names, and function 1.
	const auto section = "\4\3mem\2\0\3run\0\xc8\1\2go\0\xc8\1\4stop\0\1"sv;
	const WasmNames all{{1, "stop"}, {200, "run"}};

	EXPECT_EQ(parse_wasm_exports(section), all);
	for (size_t size = 0; size < section.size(); size++)
		EXPECT_THAT(parse_wasm_exports(section.substr(0, size)), testing::IsSubsetOf(all));
	EXPECT_THAT(parse_wasm_exports("\xff\xff\xff\xff\x0f"sv), testing::IsEmpty());
}

} // namespace
} // namespace nee
