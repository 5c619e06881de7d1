#include <fmt/format.h>

#include <csignal>

#include "net/transfer/transfer_pair.hpp"
#include "support/process.hpp"
#include "transfer/commands.hpp"

namespace adverb::test {
namespace {

std::string first_of(const std::string& addresses) {
  return addresses.substr(0, addresses.find(' '));
}

task<running_server> start_page_server(std::string_view options) {
  process program{fmt::format("adverb-transfer serve {} {} {}", address_under_test(),
                              address_under_test(), options)};
  const std::string line = co_await program.first_line();
  co_return running_server{std::move(program),
                           line.substr(std::string_view{"listening on "}.size())};
}

CONFORMANCE_CASE("adverb-transfer pulls verified pages over both rails, for two pullers at once") {
  running_server server = co_await start_page_server("--pages 300 --page-size 5000");
  const std::string pull =
      fmt::format("adverb-transfer pull {} --seconds 1.2", first_of(server.address));
  process first{pull};
  process second{pull};
  co_await check_succeeds(first, "pages verified");
  co_await check_succeeds(second, server.address.substr(server.address.find(' ') + 1) + ": ");
  CHECK(first.output().find(" pages | ") != std::string::npos);
  co_await stop_server(server);
}

CONFORMANCE_CASE("a puller that is paused past its leases sees no wrong page") {
  running_server server = co_await start_page_server("--pages 3 --page-size 64k --lease-seconds 1");
  process paused{fmt::format("adverb-transfer pull {} --seconds 3", first_of(server.address))};
  co_await paused.first_line();
  paused.signal(SIGSTOP);
  must(co_await sleep_for(1100ms));
  paused.signal(SIGCONT);
  co_await check_succeeds(paused, "pages verified");
  co_await stop_server(server);
}

TASK_TEST_CASE("a puller goes on when its server is killed and started again") {
  const std::string at = fmt::format("shm://pages-{}", ::getpid());
  std::optional<process> server{"adverb-transfer serve " + at};
  co_await server->first_line();
  process puller{fmt::format("adverb-transfer pull {} --seconds 2", at)};
  co_await puller.first_line();
  server.reset();
  // A killed process may keep its address for a moment.
  for (bool is_free = false; !is_free; must(co_await sleep_for(20ms))) {
    const result<listener> probe = co_await listen(at);
    is_free = probe.has_value();
  }
  server.emplace("adverb-transfer serve " + at);
  co_await check_succeeds(puller, "pages verified");
}

CONFORMANCE_CASE("adverb-transfer pull exits with 1 on a wrong page") {
  transfer_pair link{1, sizeof(::transfer::offer)};
  co_await link.start(1);
  const region pages = must(link.owner_domain.allocate(100, both_ways));
  segment pool = must(link.engine->expose(::transfer::pool_name, pages, both_ways));
  const segment inbox = must(link.engine->expose(::transfer::inbox_name, pages, both_ways));
  const indices first{0};
  const lease lent = must(pool.lend({100, first}, access::remote_read, 1h));
  ::transfer::offer blank{100, 1, 1, static_cast<std::uint32_t>(lent.token().size())};
  std::ranges::copy(lent.token(), blank.token.begin());
  std::memcpy(link.pool.bytes().data(), &blank, sizeof blank);

  process puller{"adverb-transfer pull " + link.engine->local_addresses()[0]};
  const transfer_note request = must(co_await link.engine->next_note());
  const segment answer = must(link.engine->expose(request.text, link.pool, both_ways));
  co_await check_fails(puller, 1, "verify page 0");
}

}  // namespace
}  // namespace adverb::test
