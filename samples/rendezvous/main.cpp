// A producer provides the tensors "tensor/0", "tensor/1" and so on, and a consumer takes them.

#include <adverb/adverb.hpp>

#include <fmt/format.h>

#include <vector>

#include "common/command_line.hpp"
#include "common/payload.hpp"
#include "common/server.hpp"

namespace {

using adverb::result;
using adverb::task;

struct tensors {
  std::uint64_t count = 16;
  std::uint64_t size = std::uint64_t{4} << 20U;
};

std::string key_of(std::uint64_t number) { return fmt::format("tensor/{}", number); }

task<result<void>> provide_all(adverb::rendezvous& table, tensors wanted) {
  std::vector<std::byte> tensor(wanted.size);
  for (std::uint64_t i = 0; i < wanted.count; ++i) {
    sample::fill_pattern(tensor, i);
    const std::string key = key_of(i);
    const result<void> taken = co_await table.provide(key, tensor);
    if (taken == adverb::errc::cancelled) co_return {};
    ADVERB_CO_TRY(taken);
  }
  fmt::print("provided {} x {} bytes\n", wanted.count, wanted.size);
  co_return {};
}

/// The server drains when it is cancelled, so the consumer still gets the last transfer's result.
task<result<void>> serve_while_providing(adverb::channel_listener& listener, tensors wanted) {
  adverb::rendezvous table;
  const auto race = co_await adverb::when_any(provide_all(table, wanted), listener.serve(table));
  co_return std::get<0>(race.results) ? std::get<1>(race.results) : std::get<0>(race.results);
}

task<result<void>> produce(std::string address, tensors wanted, adverb::channel_options options) {
  sample::server_process process;
  ADVERB_CO_TRY(auto listener, co_await adverb::channel::listen(address, options));
  co_await process.run(listener.local_address(), serve_while_providing(listener, wanted));
  co_return {};
}

task<result<void>> consume(std::string address, tensors wanted, adverb::channel_options options) {
  ADVERB_CO_TRY(auto producer,
                co_await adverb::rendezvous_client::connect(address, {.channel = options}));
  std::vector<std::byte> tensor(wanted.size);
  std::vector<std::byte> expected(wanted.size);
  std::chrono::duration<double> took{};
  adverb::transfer_path path{};
  for (std::uint64_t i = 0; i < wanted.count; ++i) {
    sample::fill_pattern(expected, i);
    const std::string key = key_of(i);
    const adverb::time_point start = adverb::now();
    ADVERB_CO_TRY(path, co_await producer.recv_buf(key, tensor));
    took += adverb::now() - start;
    ADVERB_CO_TRY(sample::verify(tensor, expected));
  }
  fmt::print("{} x {} bytes received and verified at {:.0f} MiB/s, over {}, {}\n", wanted.count,
             wanted.size,
             static_cast<double>(wanted.count * wanted.size) / (1U << 20U) / took.count(),
             to_string(producer.channel().transport()),
             path == adverb::transfer_path::read ? "by one-sided READs" : "in the responses");
  co_return {};
}

}  // namespace

int main(int argc, char** argv) {
  tensors wanted;
  adverb::channel_options options;
  sample::command_line line{"adverb-rendezvous",
                            "Moves tensors from a producer to a consumer, by key."};
  for (sample::command each :
       {line.add_command("serve", "Provide the tensors, and exit once they are taken",
                         [&](std::string at) { return produce(std::move(at), wanted, options); }),
        line.add_command(
            "receive", "Take the tensors, verify them and print the rate",
            [&](std::string from) { return consume(std::move(from), wanted, options); })}) {
    each.count("--count", wanted.count, "How many tensors")
        .size("--size", wanted.size, std::uint64_t{64} << 30U,
              "Their size, which both sides must agree on")
        .secret_file(options.secret);
  }
  return line.run(argc, argv);
}
