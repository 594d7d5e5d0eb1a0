// SPDX-License-Identifier: GPL-2.0
#include "nee/image/perf_map.hpp"

#include <fstream>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/new_maps.hpp"

namespace nee {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class PerfMap : public testing::Test {
protected:
	// The lines that appending the text brings.
	std::vector<std::string> append(std::string_view text, bool partial_too = false)
	{
		std::vector<std::string> lines;
		const auto visit = [&](const PerfMapLine &line) {
			lines.push_back(
				format("%lx %lx ", line.address, line.size).append(line.name));
		};
		EXPECT_EQ(write(file_.get(), text.data(), text.size()), ssize_t(text.size()));
		EXPECT_TRUE(reader_.read(file_.get(), visit, partial_too));
		return lines;
	}

private:
	Fd file_{memfd_create("map", 0)};
	PerfMapReader reader_;
};

TEST_F(PerfMap, ReadsEverySpellingAsTheCleanOne)
{
	for (const char *text : {
		     "7fa0 1b JS:*f a.js\n7fc0 8 größe\n",
		     "\ufeff7fa0 1b JS:*f a.js\r\n7fc0 8 größe\r\n",
		     "7fa0 1b JS:*f a.js\r7fc0 8 größe\r",
		     "\n \t\r\n7fa0 1b JS:*f a.js\n\n\n7fc0 8 größe\n\n",
		     "0x7fa0 0x1b JS:*f a.js\n0X7FC0 0X8 größe\n",
		     "0000000000007FA0 0000001B JS:*f a.js\n0x00007fc0 08 größe\n",
		     "7fa0\t1b\tJS:*f a.js\t\n  7fc0   8   größe  \n",
		     "# address size name\n7fa0 1b JS:*f a.js\n7fc0 8 größe\n",
	     })
		EXPECT_THAT(append(text), ElementsAre("7fa0 1b JS:*f a.js", "7fc0 8 größe"))
			<< text;
}

TEST_F(PerfMap, KeepsTheFirstLineOfANameThatHoldsNewlines)
{
	EXPECT_THAT(append("10 8 RegExp:a\n|b c\nadd 1\n\n20 8 g\n"),
		    ElementsAre("10 8 RegExp:a", "20 8 g"));
}

TEST_F(PerfMap, WaitsForTheRestOfATornLine)
{
	EXPECT_THAT(append("10 8 f\r\n20 1"), ElementsAre("10 8 f"));
	EXPECT_THAT(append("0 gr\xc3"), IsEmpty());
	EXPECT_THAT(append("\xb6sse\r"), ElementsAre("20 10 grösse"));
	EXPECT_THAT(append("\n30 8", true), IsEmpty());
	EXPECT_THAT(append(" last", true), ElementsAre("30 8 last"));
}

TEST_F(PerfMap, VisitsALastLineWithoutANewlineOnceUnlessItGrows)
{
	EXPECT_THAT(append("10 8 f", true), ElementsAre("10 8 f"));
	EXPECT_THAT(append("", true), IsEmpty());
	EXPECT_THAT(append("\n20 8 g", true), ElementsAre("20 8 g"));
	EXPECT_THAT(append("ap\n", true), ElementsAre("20 8 gap"));
}

TEST_F(PerfMap, SkipsWhatCannotBeAFunction)
{
	EXPECT_THAT(
		append("10 8 " + std::string(PerfMapReader::MAX_LINE_BYTES, 'x') +
		       "\nffffffffffffffff 8 wraps\n10000000000000000 8 wide\n-10 8 f\n20 8 g\n"),
		ElementsAre("20 8 g"));
}

TEST(NewMaps, TellsOfAMapThatHasComeAndGone)
{
	NewMaps maps(getpid());
	const std::string path = format("/tmp/perf-%d.map", getpid());
	ASSERT_TRUE(std::ofstream(path));
	unlink(path.c_str());
	EXPECT_TRUE(maps.take());
}

} // namespace
} // namespace nee
