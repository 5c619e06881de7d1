#include <fmt/core.h>

#include "shim/raw_verbs.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

std::string preloaded(std::string_view settings, std::string_view command) {
  return fmt::format("env LD_PRELOAD={} ADVERB_SHIM={} {}", shim::library_path(), settings,
                     command);
}

PLAIN_CONFORMANCE_CASE("a stock program gets the settings of ADVERB_SHIM, device by device") {
  const auto shows = [](std::string_view device, std::string_view text) {
    const std::string command = fmt::format("ibv_devinfo -v -d {}", device);
    return output_of(preloaded("nic,rxe1:port_mtu=2", command)).find(text) != std::string::npos;
  };
  CHECK(shows("rxe0", "GID[  4]:\t\t::ffff:10.77.0.1"));
  CHECK(shows("rxe1", "512 (2)"));
  CHECK_FALSE(shows("rxe0", "512 (2)"));
}

CONFORMANCE_CASE("a setting that does not exist ends the program") {
  process program{preloaded("nic,fast", "ibv_devinfo")};
  const int status = co_await program.finish();
  CHECK(status != 0);
  CHECK(program.errors().find("no setting 'fast'") != std::string::npos);
}

}  // namespace
}  // namespace adverb::test
