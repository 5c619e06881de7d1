#include <functional>

#include "common/command_line.hpp"
#include "kv/commands.hpp"
#include "kv/key_command.hpp"
#include "kv/layout.hpp"

int main(int argc, char** argv) {
  kv::server_options server;
  kv::bench_options bench;
  kv::key_command one;

  sample::command_line line{"adverb-kv",
                            "An in-memory store whose clients READ its table themselves."};
  line.add_command("serve", "Serve clients until SIGINT or SIGTERM",
                   [&server](std::string at) { return kv::serve(std::move(at), server); })
      .cores(server.cores, "How many reactors have a shard each")
      .size("--memory", server.memory, UINT64_MAX, "For all keys, values and tables together")
      .ip_and_port("--resp", server.resp, adverb::transport::tcp,
                   "Where to serve Redis clients too")
      .ip_and_port("--resp-rdma", server.resp_rdma, adverb::transport::rdma,
                   "Where to serve Valkey's RDMA clients too")
      .secret_file(server.secret);
  const auto add_key_command = [&](const std::string& name, const std::string& help, auto work) {
    return line.add_command(name, help, std::bind_front(work, &one))
        .allow_scheme(std::string{kv::valkey_scheme}, "for a Valkey server")
        .path("--secret-file", one.secret_file,
              "Talk only to a store that has the secret in this file, or give it to Valkey as the "
              "password")
        .required_word("KEY", one.key, "Up to 1 KiB");
  };
  add_key_command("get", "Print a key's value, or exit with 1 if there is none",
                  &kv::key_command::get);
  add_key_command("set", "Set a key's value", &kv::key_command::set)
      .word("VALUE", one.value, "Up to 1 MiB; by default all of standard input");
  add_key_command("del", "Delete a key", &kv::key_command::del);
  line.add_command("bench", "Set the keys bench:N, and measure SET and GET",
                   [&bench](std::string to) { return kv::bench(std::move(to), bench); })
      .count("--keys", bench.keys, "How many keys", 100'000'000)
      .size("--size", bench.size, kv::max_value_bytes, "The size of their values")
      .count("--depth", bench.depth, "How many operations are under way at once", 65'536)
      .seconds("--seconds", bench.time, "How long to measure GET")
      .secret_file(bench.channel.secret);
  return line.run(argc, argv);
}
