#include <fmt/format.h>

#include "common/command_line.hpp"
#include "common/server.hpp"
#include "nvme/target.hpp"

namespace {

void check_nqn(const std::string& option, const std::string& text) {
  if (nvme::is_valid_nqn(text) && text != nvme::discovery_nqn) return;
  sample::refuse_argument(
      option, fmt::format("{:?} is not a name such as nqn.2026-01.org.example:disk1, of up to {} "
                          "bytes and other than the discovery service's",
                          text, nvme::max_nqn_bytes));
}

struct serve_command {
  adverb::task<adverb::result<void>> operator()(std::string address) const {
    ADVERB_CO_TRY(const adverb::address where, adverb::address::parse(address));
    // Over any other transport, no NVMe host could connect.
    if (where.transport() != adverb::transport::rdma) {
      sample::refuse_argument("ADDRESS", fmt::format("{:?} is not rdma://IP:PORT", address));
    }
    check_nqn("--nqn", *nqn);
    for (const std::string& host : allowed_hosts) check_nqn("--allow-host", host);

    sample::server_process process;
    ADVERB_CO_TRY(const nvme::disk exported, nvme::disk::open(*file, read_only));
    const adverb::reactor_group reactors{cores.group()};
    nvme::target server{exported, reactors, {*nqn, allowed_hosts}};
    ADVERB_CO_TRY(adverb::listener listener, co_await adverb::listen(address));
    co_await process.run(listener.local_address(), server.serve(listener), &reactors);
    co_return {};
  }

  std::optional<std::string> file;
  std::optional<std::string> nqn;
  std::vector<std::string> allowed_hosts;
  sample::core_options cores;
  bool read_only = false;
};

}  // namespace

int main(int argc, char** argv) {
  serve_command serve;
  sample::command_line line{"adverb-nvme", "Exports a file as an NVMe over Fabrics disk."};
  line.add_command("serve", "Serve hosts until SIGINT or SIGTERM", std::cref(serve))
      .describe_address("rdma://IP:PORT; the usual port is 4420")
      .required_word("FILE", serve.file, "A regular file or a block device")
      .required_word("--nqn", serve.nqn, "The subsystem's name, which hosts connect to")
      .words("--allow-host", serve.allowed_hosts,
             "The NQN of a host that may connect, once for each; by default any may")
      .cores(serve.cores, "How many reactors serve the I/O queues")
      .flag("--read-only", serve.read_only, "Refuse all writes");
  return line.run(argc, argv);
}
