#include "common/command_line.hpp"
#include "transfer/commands.hpp"

int main(int argc, char** argv) {
  transfer::serve_options serving;
  adverb::rail_options rails;
  std::vector<adverb::socket_address> sources;
  adverb::duration time = std::chrono::seconds{5};
  sample::command_line line{"adverb-transfer",
                            "Moves scattered pages under leases, over all rails at once."};
  line.add_command("serve", "Lend pages and reuse them, until SIGINT or SIGTERM",
                   [&](std::string first) {
                     serving.addresses.insert(serving.addresses.begin(), std::move(first));
                     if (serving.page_bytes == 0)
                       sample::refuse_argument("--page-size", "a page must not be empty");
                     return transfer::serve(serving, rails);
                   })
      .more_addresses(serving.addresses, "Further addresses, one for each NIC")
      .count("--pages", serving.pages, "How many pages the pool has", std::uint64_t{1} << 26U)
      .size("--page-size", serving.page_bytes, transfer::max_page_bytes, "The size of a page")
      .seconds("--lease-seconds", serving.term, "How long a puller may keep pages")
      .secret_file(rails.channel.secret);
  line.add_command("pull", "Pull pages layer by layer, verify them and print each rail's rate",
                   [&](std::string from) {
                     rails.sources = sources;
                     return transfer::pull(std::move(from), time, rails);
                   })
      .ips("--from", sources, "A local address to connect from; give it once for each NIC")
      .seconds("--seconds", time, "How long to go on asking for pages")
      .secret_file(rails.channel.secret);
  return line.run(argc, argv);
}
