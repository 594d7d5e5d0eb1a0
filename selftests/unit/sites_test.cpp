// SPDX-License-Identifier: GPL-2.0
// The code that comes and goes is in this process, and is never run.
#include <cstring>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fake_backend.hpp"
#include "nee/probe/sites.hpp"

namespace nee {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t FUNCTION_BYTES = 64;
const ScanReason HELD{ALL_ADDRESSES};

class SitesTest : public testing::Test {
protected:
	SitesTest()
	{
		constexpr char RET = '\xc3';
		memset(page_, RET, PAGE_BYTES);
		protect(PROT_READ | PROT_EXEC);
	}
	~SitesTest() override { munmap(page_, PAGE_BYTES); }

	void protect(int protection)
	{
		mprotect(page_, PAGE_BYTES, protection);
		code_.process().reload_mappings();
	}

	void probe(const std::string &event)
	{
		probe_ = std::move(
			*Probe::create(parse_event_list(event)->front(), *router_, false));
		sites_.emplace(*probe_);
	}

	uint64_t slot(unsigned index) const
	{
		return reinterpret_cast<uintptr_t>(page_) + index * FUNCTION_BYTES;
	}

	CodeRef function(const char *name, unsigned index) const
	{
		const Range range{slot(index), slot(index + 1)};
		return std::make_shared<CodeUnit>(CodeUnit{range, source_, 0, name});
	}

	void scan(const std::vector<CodeChange> &changes, const ScanReason &reason = HELD)
	{
		sites_->update(code_, changes, reason);
	}

	std::vector<uint64_t> armed() const { return kernel_.addresses(getpid()); }

	void *const page_ = mmap(nullptr, PAGE_BYTES, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const std::shared_ptr<CodeSource> source_ = std::make_shared<CodeSource>(
		CodeSource{"gdb-jit", "the list", nullptr, false, false, true});
	ProcessCode code_{std::move(*Process::open(getpid())), {}, true};
	FakeKernel kernel_;
	const std::unique_ptr<Router> router_ = fake_router({&kernel_});
	std::unique_ptr<Probe> probe_;
	std::optional<Sites> sites_;
};

TEST_F(SitesTest, SitesComeAndGoWithTheirCode)
{
	probe("elwfp:f");
	const CodeRef first = function("f", 0);
	scan({{true, first}, {true, function("g", 1)}, {true, function("f", 2)}});
	EXPECT_THAT(armed(), ElementsAre(slot(0), slot(2)));
	scan({{false, first}});
	EXPECT_THAT(armed(), ElementsAre(slot(2)));
	EXPECT_TRUE(probe_->check({}));
	EXPECT_THAT(probe_->inexact(), IsEmpty());
	EXPECT_THAT(probe_->notes(true).front(), HasSubstr("matched f in the list"));
}

TEST_F(SitesTest, AliasesShareASite)
{
	probe("elwfp:f*");
	const CodeRef one = function("f1", 0), other = function("f2", 0);
	scan({{true, one}, {true, other}});
	EXPECT_EQ(kernel_.offers, 1U);
	scan({{false, one}});
	EXPECT_THAT(armed(), ElementsAre(slot(0)));
	scan({{false, other}});
	EXPECT_THAT(armed(), IsEmpty());
}

TEST_F(SitesTest, CodeIsArmedOnlyOnceItIsExecutable)
{
	probe("elwfp:f");
	protect(PROT_READ | PROT_WRITE);
	scan({{true, function("f", 0)}});
	EXPECT_THAT(armed(), IsEmpty());
	EXPECT_THAT(probe_->check({}).error().message, HasSubstr("the list"));
	protect(PROT_READ | PROT_EXEC);
	scan({});
	EXPECT_THAT(armed(), ElementsAre(slot(0)));
}

TEST_F(SitesTest, CodeThatCouldRunUnarmedMarksTheCount)
{
	probe("elwfp:f");
	scan({{true, function("f", 0)}}, {{}, monotonic_ns()});
	EXPECT_THAT(probe_->inexact(), HasSubstr("calls in that gap were missed"));
}

TEST_F(SitesTest, SoDoesCodeThatCameAndWentBetweenTwoScans)
{
	probe("elwfp:f");
	scan({{true, function("f", 0)}});
	const CodeRef brief = function("f", 1);
	scan({{true, brief}, {false, brief}}, {{}, monotonic_ns()});
	EXPECT_THAT(probe_->inexact(), HasSubstr("1 site was found up to"));
}

TEST_F(SitesTest, ARefusalIsAnErrorAloneAndAMarkBesideOthers)
{
	probe("elwfp:f");
	kernel_.arms = [&](uint64_t address) { return address == slot(0) ? fail("no") : Status(); };
	scan({{true, function("f", 0)}});
	EXPECT_TRUE(probe_->unresolvable());
	EXPECT_THAT(probe_->check({}).error().message, HasSubstr("in f (the list): no"));
	scan({{true, function("f", 1)}});
	EXPECT_TRUE(probe_->check({}));
	EXPECT_THAT(probe_->inexact(), HasSubstr("1 site was refused"));
}

TEST_F(SitesTest, ASiteThatTheBackEndLostMarksTheCount)
{
	probe("elwfp:f");
	scan({{true, function("f", 0)}});
	kernel_.report.overwritten = 1;
	EXPECT_THAT(probe_->inexact(), HasSubstr("1 site was overwritten"));
}

TEST_F(SitesTest, CodeThatIsFreedAsTheBackEndLooksIsStillRemoved)
{
	source_->tells_of_deaths = false;
	probe("elwfp:f");
	scan({{true, function("f", 0)}});
	ASSERT_THAT(armed(), ElementsAre(slot(0)));
	kernel_.on_verify = [&] { madvise(page_, PAGE_BYTES, MADV_DONTNEED); };
	sites_->verify(code_);
	EXPECT_THAT(armed(), IsEmpty());
}

TEST_F(SitesTest, AGlobYieldsToTheNameThatItSpells)
{
	probe("elwfp:a*");
	scan({{true, function("ab", 0)}});
	scan({{true, function("a*", 1)}, {true, function("ac", 2)}});
	EXPECT_THAT(armed(), ElementsAre(slot(1)));
	EXPECT_THAT(probe_->inexact(), HasSubstr("ab was counted until"));
}

TEST_F(SitesTest, AnAddressIsArmedAgainOnlyOnTheSameCode)
{
	probe("elwfp:" + (std::stringstream() << std::hex << std::showbase << slot(1)).str());
	scan({});
	kernel_.sites.clear();
	scan({});
	EXPECT_THAT(armed(), ElementsAre(slot(1)));

	kernel_.sites.clear();
	protect(PROT_READ | PROT_WRITE);
	memset(page_, '\x90', PAGE_BYTES);
	protect(PROT_READ | PROT_EXEC);
	scan({});
	EXPECT_THAT(armed(), IsEmpty());
}

} // namespace
} // namespace nee
