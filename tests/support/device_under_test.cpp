#include "support/device_under_test.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdlib>
#include <optional>

#include "support/process.hpp"

namespace adverb::test {
namespace {

std::string setting(const char* name, const char* fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

bool needs_vm() {
  const std::string address = setting("ADVERB_TEST_ADDRESS");
  const std::size_t scheme_end = address.find_last_of("/[");
  const std::string host = address.substr(scheme_end == std::string::npos ? 0 : scheme_end + 1);
  for (const std::string_view network : {"10.77.", "10.78.", "fd77:"}) {
    if (host.starts_with(network) || setting("ADVERB_TEST_SOURCE").starts_with(network))
      return true;
  }
  return link_delay().count() > 0;
}

void change_queueing(std::string_view verb, std::string_view rules) {
  for (const std::string_view link : {"lo", "roce0", "roce1"}) {
    process{fmt::format("tc qdisc {} dev {} root {}", verb, link, rules)}.wait_for_success();
  }
}

}  // namespace

void run_on_device(void (*body)()) {
  if (needs_vm() && !in_vm()) {
    skip("this device or link exists only in the VM: see ./dev test-rdma");
    return;
  }
  std::optional<impaired_links> slowed;
  if (link_delay().count() > 0) {
    slowed.emplace(fmt::format("delay {}ms limit 100000", link_delay().count()));
  }
  body();
}

std::string address_under_test() {
  adverb::detail::expects(in_vm() || !needs_vm(),
                          "only a conformance case may use the VM's addresses");
  static constinit std::atomic<unsigned> names = 0;
  const std::string start = setting("ADVERB_TEST_ADDRESS", "tcp://127.0.0.1");
  if (start == "shm://") return fmt::format("shm://test-{}-{}", ::getpid(), ++names);
  return start + ":0";
}

std::chrono::milliseconds link_delay() {
  return std::chrono::milliseconds{std::stoi(setting("ADVERB_TEST_DELAY", "0"))};
}

bool uses_default_options() { return setting("ADVERB_TEST_DEFAULTS") == "1"; }

queue_pair_options usual_options() {
  queue_pair_options options;
  if (!uses_default_options()) {
    options.timeout = options.grace_period = std::chrono::seconds{30};
    options.rnr_retry = 0;
  }
  const std::string source = setting("ADVERB_TEST_SOURCE");
  if (!source.empty()) options.source = socket_address::parse(source).value();
  return options;
}

impaired_links::impaired_links(std::string_view rules) {
  REQUIRE_MESSAGE(in_vm(), "only the VM's links may be changed");
  change_queueing("replace", fmt::format("netem {}", rules));
}

impaired_links::~impaired_links() { change_queueing("del", ""); }

}  // namespace adverb::test
