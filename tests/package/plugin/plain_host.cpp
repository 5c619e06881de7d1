// usage: adverb-test-plain-host PLUGIN ADDRESS

#include "reloading.hpp"

namespace {

struct plain_host {
  bool use(void* plugin, const char* address) const {
    return reinterpret_cast<bool (*)(const char*)>(::dlsym(plugin, "run_on_own_reactor"))(address);
  }
};

}  // namespace

int main(int argc, char** argv) {
  return argc == 3 && reload_repeatedly<plain_host>(argv[1], argv[2]) ? 0 : 1;
}
