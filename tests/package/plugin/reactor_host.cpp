// usage: adverb-test-reactor-host PLUGIN ADDRESS

#include <adverb/adverb.hpp>

#include <optional>

#include "reloading.hpp"

namespace {

/// Its reactor runs on while the plug-in comes and goes.
struct reactor_host {
  bool use(void* plugin, const char* address) {
    std::optional<adverb::task<bool>> work;
    reinterpret_cast<void (*)(const char*, decltype(work)&)>(::dlsym(plugin, "make_task"))(address,
                                                                                           work);
    return reactor.run(std::move(*work));
  }

  adverb::reactor reactor{{.wait = adverb::wait_policy::sleep}};
};

}  // namespace

int main(int argc, char** argv) {
  return argc == 3 && reload_repeatedly<reactor_host>(argv[1], argv[2]) ? 0 : 1;
}
