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

/// Waits for a line of progress that is not printed yet and has `text`, and gives its page count.
task<std::uint64_t> next_count(const process& puller, std::string_view text = " pages | ") {
  const std::size_t before = puller.output().size();
  while (puller.output().find(text, before) == std::string::npos) {
    REQUIRE_MESSAGE(puller.errors().empty(), puller.output(), puller.errors());
    must(co_await sleep_for(10ms));
  }
  const std::string printed = puller.output();
  const std::size_t line = printed.rfind('\n', printed.find(text, before)) + 1;
  co_return std::stoull(printed.substr(line));
}

task<> await_more_pages_than(std::uint64_t count, const process& puller) {
  for (std::uint64_t latest = count; latest == count;) latest = co_await next_count(puller);
}

CONFORMANCE_CASE("adverb-transfer pulls verified pages over both rails, for two pullers at once") {
  running_server server = co_await start_page_server("--pages 300 --page-size 5000");
  const std::string pull = "adverb-transfer pull " + first_of(server.address);
  const process steady{pull + " --seconds 600"};
  co_await await_more_pages_than(0, steady);
  // A slow machine needs longer for its first page.
  for (int seconds = 1;; seconds *= 2) {
    process brief{fmt::format("{} --seconds {}", pull, seconds)};
    co_await brief.finish();
    if (brief.errors().find("no page arrived") != std::string::npos) continue;
    co_await check_succeeds(brief, "pages verified");
    co_await check_succeeds(brief, server.address.substr(server.address.find(' ') + 1) + ": ");
    break;
  }
  CHECK(steady.errors().empty());
  co_await stop_server(server);
}

CONFORMANCE_CASE("a puller that is paused past its leases sees no wrong page") {
  running_server server = co_await start_page_server("--pages 3 --page-size 64k --lease-seconds 1");
  const process paused{"adverb-transfer pull --seconds 600 " + first_of(server.address)};
  co_await await_more_pages_than(0, paused);
  paused.signal(SIGSTOP);
  must(co_await sleep_for(1100ms));
  paused.signal(SIGCONT);
  const std::uint64_t on_waking = co_await next_count(paused);
  co_await await_more_pages_than(on_waking, paused);
  co_await stop_server(server);
}

TASK_TEST_CASE("a puller goes on when its server is killed and started again") {
  const std::string at = fmt::format("shm://pages-{}", ::getpid());
  const std::string serve = "adverb-transfer serve --pages 64 " + at;
  std::optional<process> server{serve};
  co_await server->first_line();
  const process puller{"adverb-transfer pull --seconds 600 " + at};
  co_await await_more_pages_than(0, puller);
  server.reset();
  const std::uint64_t from_first_run = co_await next_count(puller, ", down");
  // A killed process may keep its address for a moment.
  for (bool is_free = false; !is_free; must(co_await sleep_for(20ms))) {
    const result<listener> probe = co_await listen(at);
    is_free = probe.has_value();
  }
  server.emplace(serve);
  co_await await_more_pages_than(from_first_run, puller);
}

CONFORMANCE_CASE("adverb-transfer pull exits with 1 on a wrong page") {
  transfer_pair link{1, sizeof(::transfer::lease_info)};
  co_await link.start(1);
  const region pages = must(link.owner_domain.allocate(100, both_ways));
  segment pool = must(link.engine->expose(::transfer::pool_name, pages, both_ways));
  const segment inbox = must(link.engine->expose(::transfer::inbox_name, pages, both_ways));
  const indices first{0};
  const lease lent = must(pool.lend({100, first}, access::remote_read, 1h));
  ::transfer::lease_info blank{100, 1, 1, static_cast<std::uint32_t>(lent.token().size())};
  std::ranges::copy(lent.token(), blank.token.begin());
  std::memcpy(link.pool.bytes().data(), &blank, sizeof blank);

  process puller{"adverb-transfer pull " + link.engine->local_addresses()[0]};
  const transfer_note request = must(co_await link.engine->next_note());
  const segment answer = must(link.engine->expose(request.text, link.pool, both_ways));
  co_await check_fails(puller, 1, "verify page 0");
}

}  // namespace
}  // namespace adverb::test
