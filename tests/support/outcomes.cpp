#include "support/outcomes.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <string>

namespace adverb::test {
namespace {

std::string report(const error* failure, std::source_location where) {
  return fmt::format("{}:{}: {}", where.file_name(), where.line(),
                     failure != nullptr ? failure->message() : "success");
}

}  // namespace

void require_no_error(const error* failure, std::source_location where) {
  REQUIRE_MESSAGE(failure == nullptr, report(failure, where));
}

error require_error(const error* failure, legal_errors legal, std::source_location where) {
  INFO(report(failure, where));
  REQUIRE(failure != nullptr);
  CHECK(legal.contains(failure->code()));
  return *failure;
}

void check_mentions(const error& failure, std::string_view text, std::source_location where) {
  INFO(report(&failure, where), " should mention ", std::string{text});
  CHECK(failure.message().find(text) != std::string::npos);
}

}  // namespace adverb::test
