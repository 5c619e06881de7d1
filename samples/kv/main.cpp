#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <system_error>

#include "common/command_line.hpp"
#include "kv/client.hpp"
#include "kv/commands.hpp"

namespace {

using adverb::task;

std::string read_value() {
  // One byte more than fits, so that a longer input is refused.
  std::string value(kv::max_value_bytes + 1, '\0');
  value.resize(std::fread(value.data(), 1, value.size(), stdin));
  if (std::ferror(stdin) != 0) {
    throw std::system_error{errno, std::generic_category(), "read standard input"};
  }
  return value;
}

struct key_command {
  task<void> get(std::string address) const {
    kv::client store = (co_await kv::client::connect(address, channel)).value();
    std::string stored;
    const bool found = (co_await store.get(*key, stored)).value();
    if (!found) throw std::runtime_error{fmt::format("there is no key {:?}", *key)};
    fmt::print("{}\n", stored);
  }

  task<void> set(std::string address) {
    if (!value) value = read_value();
    kv::client store = (co_await kv::client::connect(address, channel)).value();
    (co_await store.set(*key, *value)).value();
  }

  task<void> del(std::string address) const {
    kv::client store = (co_await kv::client::connect(address, channel)).value();
    const bool found = (co_await store.del(*key)).value();
    fmt::print("{}\n", found ? "deleted" : "there was no such key");
  }

  adverb::channel_options channel;
  std::optional<std::string> key;
  std::optional<std::string> value;
};

}  // namespace

int main(int argc, char** argv) {
  kv::server_options server;
  kv::bench_options bench;
  key_command one;

  sample::command_line line{"adverb-kv",
                            "An in-memory store whose clients READ its table themselves."};
  line.add_command("serve", "Serve clients until SIGINT or SIGTERM",
                   [&server](std::string at) { return kv::serve(std::move(at), server); })
      .cores(server.cores, "How many reactors have a shard each")
      .size("--memory", server.memory, UINT64_MAX, "For all keys, values and tables together")
      .ip_and_port("--resp", server.resp, adverb::transport::tcp, "Where to serve Redis clients too")
      .secret_file(server.secret);
  line.add_command("get", "Print a key's value, or exit with 1 if there is none",
                   std::bind_front(&key_command::get, &one))
      .secret_file(one.channel.secret)
      .required_word("KEY", one.key, "Up to 1 KiB");
  line.add_command("set", "Set a key's value", std::bind_front(&key_command::set, &one))
      .secret_file(one.channel.secret)
      .required_word("KEY", one.key, "Up to 1 KiB")
      .word("VALUE", one.value, "Up to 1 MiB; by default all of standard input");
  line.add_command("del", "Delete a key", std::bind_front(&key_command::del, &one))
      .secret_file(one.channel.secret)
      .required_word("KEY", one.key, "Up to 1 KiB");
  line.add_command("bench", "Set the keys bench:N, and measure SET and GET",
                   [&bench](std::string to) { return kv::bench(std::move(to), bench); })
      .count("--keys", bench.keys, "How many keys", 100'000'000)
      .size("--size", bench.size, kv::max_value_bytes, "The size of their values")
      .count("--depth", bench.depth, "How many operations are under way at once", 65'536)
      .seconds("--seconds", bench.time, "How long to measure GET")
      .secret_file(bench.channel.secret);
  return line.run(argc, argv);
}
