// SPDX-License-Identifier: GPL-2.0
#include "nee/base/result.hpp"

#include <cerrno>
#include <cstring>

#include "nee/base/text.hpp"

namespace nee {

Error fail(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	Error error{vformat(format, arguments)};
	va_end(arguments);
	return error;
}

Error fail_errno(const char *format, ...)
{
	const int code = errno;
	va_list arguments;
	va_start(arguments, format);
	Error error{vformat(format, arguments) + ": " + strerror(code), code};
	va_end(arguments);
	return error;
}

} // namespace nee
