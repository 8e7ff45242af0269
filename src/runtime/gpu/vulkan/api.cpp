#include "runtime/gpu/vulkan/api.h"

#include <map>

namespace veritune::vulkan {
namespace {

Functions open_instance() {
  PFN_vkGetInstanceProcAddr address_of = nullptr;
  library().look_up(address_of, "vkGetInstanceProcAddr");
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(address_of(nullptr, "vkCreateInstance"));
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Veritune",
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
  Functions functions;
  const VkResult status = create(&wanted, nullptr, &functions.instance);
  if (status == VK_ERROR_INCOMPATIBLE_DRIVER) return {};
  check(status, "starting Vulkan");
  const auto look_up = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(address_of(functions.instance, name));
    if (function == nullptr) throw DeviceError("the Vulkan library is too old: it lacks {}", name);
  };
#define VERITUNE_LOOK_UP(name) look_up(functions.name, #name);
  VERITUNE_VULKAN_FUNCTIONS(VERITUNE_LOOK_UP)
#undef VERITUNE_LOOK_UP
  return functions;
}

std::string status_name(VkResult status) {
#define VERITUNE_NAMED(code) {code, #code}
  const std::map<VkResult, std::string> names{VERITUNE_NAMED(VK_ERROR_OUT_OF_HOST_MEMORY),
                                              VERITUNE_NAMED(VK_ERROR_OUT_OF_DEVICE_MEMORY),
                                              VERITUNE_NAMED(VK_ERROR_INITIALIZATION_FAILED),
                                              VERITUNE_NAMED(VK_ERROR_DEVICE_LOST),
                                              VERITUNE_NAMED(VK_ERROR_LAYER_NOT_PRESENT),
                                              VERITUNE_NAMED(VK_ERROR_TOO_MANY_OBJECTS),
                                              VERITUNE_NAMED(VK_ERROR_UNKNOWN)};
#undef VERITUNE_NAMED
  return names.contains(status) ? names.at(status)
                                : fmt::format("status {}", static_cast<int>(status));
}

}  // namespace

const gpu::Library& library() {
  // For Linux and Android.
  static const gpu::Library opened("Vulkan", {"libvulkan.so.1", "libvulkan.so"});
  return opened;
}

const Functions& api() {
  library().require_usable();
  static const Functions all = open_instance();
  return all;
}

gpu::Failure failure_of(VkResult status, std::string_view call) {
  return {call, status_name(status),
          status == VK_ERROR_OUT_OF_HOST_MEMORY || status == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
              status == VK_ERROR_TOO_MANY_OBJECTS};
}

}  // namespace veritune::vulkan
