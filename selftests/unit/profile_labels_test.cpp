// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>

#include "nee/output/profile/labels.hpp"
#include "nee/output/profile/thread_groups.hpp"

namespace nee {
namespace {

TEST(ShortName, KeepsWhatTellsFunctionsApart)
{
	const std::pair<const char *, const char *> cases[] = {
		{"main", "main"},
		{"a::b::Parser::parse(int, char const*) const", "Parser::parse"},
		{"a::Box<int> a::b::Heap::make<a::Box<int> >(int)", "Heap::make"},
		{"a::(anonymous namespace)::run(void (*)(int))", "a::run"},
		{"a::Path::operator<(a::Path const&)", "Path::operator<"},
		{"a::Less::operator()(int, int)", "Less::operator()"},
		{"a::Pool::start()::{lambda(int)#1}::operator()(int)",
		 "start::{lambda#1}::operator()"},
		{"<a::Vec<T> as core::ops::Drop>::drop", "<a::Vec as core::ops::Drop>::drop"},
		{"example.org/lib/http.(*Server).Serve", "http.(*Server).Serve"},
		{"java.util.HashMap.get", "HashMap.get"},
		{"(anonymous) app.js:3", "(anonymous) app.js:3"},
		{"[libc.so.6]", "[libc.so.6]"},
		{"unbalanced(", "unbalanced("},
		{"", ""},
	};

	for (const auto &[name, wanted] : cases)
		EXPECT_EQ(short_name(name), wanted);
}

TEST(ThreadGroups, MergeOnlyNamesThatDifferInANumber)
{
	using Groups = std::vector<std::vector<std::string>>;
	Profile profile{};

	for (const char *name : {"java", "pool-1-thread-1", "pool-2-thread-10", "C1 Compiler",
				 "C2 Compiler", "GC Thread#0"})
		profile.threads.push_back({1, 1, "java", name});
	EXPECT_EQ(thread_groups(profile), (Groups{{"java"},
						  {"java", "pool-*-thread-*"},
						  {"java", "pool-*-thread-*"},
						  {"java", "C1 Compiler"},
						  {"java", "C2 Compiler"},
						  {"java", "GC Thread#0"}}));
}

} // namespace
} // namespace nee
