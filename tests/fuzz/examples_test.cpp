#include "support/hex.hpp"
#include "support/test.hpp"
#include "target.hpp"

namespace adverb::test {
namespace {

TEST_CASE("each example of each fuzz target has its outcome") {
  for (const fuzz::target& each : fuzz::all_targets()) {
    REQUIRE_FALSE(each.examples.empty());
    for (const fuzz::example& given : each.examples) {
      const result<void> outcome = each.feed(from_hex(given.hex));
      INFO(fmt::format("{}: {} gave {}", each.name, given.hex,
                       outcome ? "success" : outcome.error().message()));
      CHECK((given.outcome ? outcome == *given.outcome : outcome.has_value()));
    }
  }
}

}  // namespace
}  // namespace adverb::test
