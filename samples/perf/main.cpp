#include "common/command_line.hpp"
#include "perf/commands.hpp"
#include "perf/trial.hpp"

int main(int argc, char** argv) {
  std::vector<std::string> test_names;
  for (const auto family : {perf::channel_tests(), perf::verbs_tests(), perf::pages_tests()}) {
    for (const perf::test& each : family) {
      if (test_names.empty() || test_names.back() != each.name) test_names.emplace_back(each.name);
    }
  }
  const std::vector memories{std::string{perf::ordinary}, std::string{perf::registered},
                             std::string{perf::mapped}};
  const std::vector<std::string> policies{"adaptive", "busy", "sleep"};
  std::string policy = policies.front();
  const auto on_a_reactor = [&](adverb::task<adverb::result<void>> work) {
    const auto wait =
        static_cast<adverb::wait_policy>(std::ranges::find(policies, policy) - policies.begin());
    adverb::reactor{{.wait = wait}}.run(std::move(work)).value();
  };
  perf::run_options options;

  sample::command_line line{"adverb-perf", "Measures latency and rate between two processes."};
  line.add_plain_command(
          "serve", "Serve clients until SIGINT or SIGTERM",
          [&](const std::string& at) { on_a_reactor(perf::serve(at, options.secret)); })
      .choice("--wait", policy, policies, "What the reactor does when idle")
      .secret_file(options.secret);
  line.add_plain_command("run", "Run one test, and print its results",
                         [&](const std::string& to) { on_a_reactor(perf::run(to, options)); })
      .choice("--test", options.test, test_names, "What to measure")
      .choice("--memory", options.memory, memories,
              "What both ends send from and receive into; by default ordinary, except on a queue "
              "pair and for "
              "pages_rate, which alone can use mapped")
      .size("--size", options.size, perf::max_size,
            "The size of each message or page; by default 1 to 1MiB in turn")
      .count("--depth", options.depth,
             "How many operations a test of rate has under way; by default 128, or 1 for "
             "channel_rate and stream_rate, or 4 transfers for pages_rate",
             perf::max_depth)
      .seconds("--seconds", options.time, "How long to measure each size")
      .count("--idle", options.idle, "How many idle connections to keep open meanwhile", 4000)
      .choice("--wait", policy, policies, "What the reactor does when idle")
      .ip("--from", options.source, "The local address to connect from")
      .secret_file(options.secret)
      .flag("--json", options.json, "Print one JSON object for each result");
  return line.run(argc, argv);
}
