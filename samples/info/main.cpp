#include <fmt/format.h>

#include "common/command_line.hpp"
#include "info/host.hpp"

namespace {

adverb::task<adverb::result<void>> report(std::string address, bool json) {
  const auto print = [json](const auto& found) {
    fmt::print("{}", json ? info::as_json(found) : info::as_text(found));
  };
  if (address.empty()) {
    ADVERB_CO_TRY(const info::host_report host, info::inspect_host());
    print(host);
    co_return {};
  }
  // This does not start the handshake, so the server application sees no connection.
  ADVERB_CO_TRY(const adverb::queue_pair way, co_await adverb::prepare_connection(address));
  print(way);
  co_return {};
}

}  // namespace

int main(int argc, char** argv) {
  bool json = false;
  sample::command_line line{
      "adverb-info",
      "Lists this host's devices and limits, and what is wrong with them. Given an "
      "address, says which transport a connection there gets, and why."};
  line.set_only_command([&json](std::string address) { return report(std::move(address), json); })
      .flag("--json", json, "Print JSON");
  return line.run(argc, argv);
}
