#include <cstdint>
#include <string>
#include <utility>

#include "common/command_line.hpp"
#include "operations/operations.hpp"

int main(int argc, char** argv) {
  std::uint64_t count = 1000;
  const auto run = [&count](std::string to) { return operations::run(std::move(to), count); };

  sample::command_line line{"adverb-operations",
                            "Shows SEND, RECV, READ, WRITE and a prepared request at work."};
  line.add_command("serve", "Serve clients until SIGINT or SIGTERM", operations::serve);
  line.add_command("run", "Verify each operation, and print its latency", run)
      .count("--count", count, "How often to run each");
  return line.run(argc, argv);
}
