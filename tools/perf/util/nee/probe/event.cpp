// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/event.hpp"

#include "nee/probe/enclave_events.hpp"
#include "nee/probe/probe.hpp"

namespace nee {

SiteSet *Event::sites() const
{
	return routed_sites();
}

RoutedSet *Event::routed_sites() const
{
	if (enclave_)
		return spec_.detail == Detail::Count ? nullptr : enclave_->transitions();
	return probe_ ? &probe_->set() : nullptr;
}

const HitLayouts &Event::layouts() const
{
	return probe_->layouts();
}

const FunctionTable &Event::functions() const
{
	return probe_->functions();
}

Status Event::check() const
{
	if (enclave_)
		return enclave_->check(spec_);
	return probe_ ? probe_->check({}) : Status();
}

std::string Event::inexact() const
{
	return probe_ ? probe_->inexact() : std::string();
}

Marks Event::take_marks() const
{
	return probe_ ? probe_->take_marks() : Marks();
}

} // namespace nee
