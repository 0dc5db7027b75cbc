// Lets TensorFlow compile our ops with XLA: each becomes a custom call of the handler.
//
// This leans on behaviour that TensorFlow does not document, so it is a library of its own, which
// may fail to build or to load.
#include <cstdio>
#include <map>
#include <optional>
#include <set>

#include "cc/ops/bridge.h"
#include "cc/xla/handler.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"

// Older versions have this in libtensorflow_cc, but not in their headers.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}

namespace imgops::lowering {
namespace {

using ops::Check;
using tensorflow::XlaOpKernelContext;

constexpr char kTarget[] = "imgops", kAssert[] = "Imgops>Assert";

// The attributes of a custom call, each in MLIR's text.
using Dictionary = std::map<std::string, std::string>;

template <class T, class Formatter>
std::string Join(const std::vector<T>& values, const char* separator, const Formatter& format) {
  std::string text;
  for (size_t i = 0; i < values.size(); ++i) text += (i ? separator : "") + format(values[i]);
  return text;
}

template <class T, class Formatter>
std::string Array(const char* type, const std::vector<T>& values, const Formatter& format) {
  return std::string("array<") + type + (values.empty() ? "" : ": ") + Join(values, ", ", format) +
         ">";
}

std::string Text(const Shape& values) {
  return Array("i64", values, [](int64_t value) { return std::to_string(value); });
}

std::string Text(const std::vector<float>& values) {
  return Array("f32", values, [](float value) {
    char bits[11];
    snprintf(bits, sizeof bits, "0x%08X", BitCast<uint32_t>(value));
    return std::string(bits);
  });
}

// XLA's CPU backend also takes the bare dictionary, but in TensorFlow 2.19 some of its passes abort
// on anything but JSON.
std::string AsCpuConfig(const std::string& attributes) {
  std::string json = R"({"custom_call_config":{"attributes":")";
  for (const char c : attributes) json += c == '"' ? std::string("\\\"") : std::string(1, c);
  return json + R"("}})";
}

// Notes what an operation reads. Words need no escaping, as it refuses all but its own.
class NotedAttributes final : public Attributes {
 public:
  NotedAttributes(const Attributes& source, Dictionary* notes) : source_(source), notes_(*notes) {}

  bool Flag(const char* name) const override {
    notes_[name] = source_.Flag(name) ? "true" : "false";
    return source_.Flag(name);
  }
  int64_t Integer(const char* name) const override {
    notes_[name] = Text(Shape{source_.Integer(name)});
    return source_.Integer(name);
  }
  Shape Integers(const char* name) const override {
    notes_[name] = Text(source_.Integers(name));
    return source_.Integers(name);
  }
  std::string Word(const char* name) const override {
    notes_[name] = '"' + source_.Word(name) + '"';
    return source_.Word(name);
  }
  std::vector<std::string> Words(const char* name) const override {
    notes_[name] = '"' + Join(source_.Words(name), ",", [](auto word) { return word; }) + '"';
    return source_.Words(name);
  }

 private:
  const Attributes& source_;
  Dictionary& notes_;
};

// Runs an operation's checks at compile time, and stops it where it asks for its output.
class Rehearsal final : public Invocation {
 public:
  Rehearsal(XlaOpKernelContext* context, Dictionary notes) : notes(notes), context_(context) {}

  mutable Dictionary notes;
  mutable std::vector<Shape> outputs;
  mutable size_t batched_outputs = SIZE_MAX;
  mutable bool over_input = false;
  mutable std::set<int> batched{0};  // the inputs whose first axis is the batch

  const Kernels& kernels() const override { throw std::logic_error("a rehearsal has no kernels"); }
  Shape shape(int index) const override {
    const auto shape = context_->InputXlaShape(index);
    Check(shape.status());
    return Shape(shape->dimensions().begin(), shape->dimensions().end());
  }
  Element element(int index) const override { return ops::ElementOf(context_->input_type(index)); }
  Shape Sizes(const char* name, int index) const override {
    Shape values;
    Check(context_->ConstantInputAsIntVector(index, &values));
    notes[name] = Text(values);
    return values;
  }
  std::vector<float> Factors(const char* name, int index) const override {
    Require(shape(index).size() == 1, name, " must have rank 1, got shape ", shape(index));
    xla::Literal literal;
    Check(context_->ConstantInput(index, &literal));
    const float* const first = static_cast<const float*>(literal.untyped_data());
    const std::vector<float> values(first, first + shape(index)[0]);
    notes[name] = Text(values);
    return values;
  }
  void* Output(const Shape& shape, Element) const override {
    outputs.push_back(shape);
    return nullptr;
  }
  void* OutputOverInput(bool) const override {
    over_input = true;
    return Output(shape(0), element(0));
  }
  void MixesFirstAxis() const override { batched.clear(); }
  void SharesBatch(int index) const override { batched.insert(index); }
  void SumsOverBatch() const override { batched_outputs = outputs.size(); }

 private:
  const void* address(int) const override { return nullptr; }

  XlaOpKernelContext* context_;
};

class Lowering final : public tensorflow::XlaOpKernel {
 public:
  explicit Lowering(tensorflow::OpKernelConstruction* context)
      : XlaOpKernel(context), on_cpu_(context->device_type().type_string() == "XLA_CPU_JIT") {
    OP_REQUIRES_OK(context, ops::Guard([&] {
                     notes_["op"] = '"' + type_string() + '"';
                     operation_ = FindOperation(type_string())
                                      .bind(NotedAttributes(ops::NodeAttributes(context), &notes_));
                   }));
  }

  void Compile(XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, ops::Guard([&] { Lower(context); }));
  }

  static OpKernel* Make(tensorflow::OpKernelConstruction* context) { return new Lowering(context); }

 private:
  static xla::Shape RowMajor(xla::PrimitiveType type, const Shape& shape) {
    return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, shape);
  }

  void Lower(XlaOpKernelContext* context) const {
    const Rehearsal rehearsal(context, notes_);
    operation_(rehearsal);
    const bool asserts = type_string() == kAssert;
    if (asserts && !DependsOnData(context)) return context->SetOutput(0, context->Input(0));

    // A custom call takes only fixed shapes. A batch that depends on data runs at its bound.
    std::vector<xla::XlaOp> operands;
    std::vector<xla::Shape> shapes;
    std::optional<xla::XlaOp> batch;
    for (int i = 0; i < context->num_inputs(); ++i) {
      xla::XlaOp operand = context->Input(i);
      const auto shape = context->InputXlaShape(i);
      Check(shape.status());
      for (size_t axis = 0; axis < rehearsal.shape(i).size(); ++axis) {
        if (!shape->is_dynamic_dimension(axis)) continue;
        Require(axis == 0 && rehearsal.batched.count(i), "the size of axis ", axis, " of input ", i,
                " depends on data, which a native op under XLA allows only for the batch. Trace "
                "the function afresh with jit_compile=True, or inside tf_imgops.portable().");
        batch = xla::GetDimensionSize(operand, 0);
        operand = xla::RemoveDynamicDimension(operand, 0);
        if (rehearsal.batched_outputs == SIZE_MAX) continue;
        // What lies beyond the batch must add nothing to a sum.
        const xla::XlaOp number =
            xla::Iota(context->builder(), RowMajor(xla::S32, rehearsal.shape(i)), 0);
        operand =
            xla::Select(xla::Lt(number, *batch), operand,
                        xla::ConvertElementType(xla::Sub(number, number), shape->element_type()));
      }
      operands.push_back(operand);
      shapes.push_back(RowMajor(shape->element_type(), rehearsal.shape(i)));
    }
    if (batch) RequireOneBatch(context, rehearsal.batched, *batch);

    std::vector<xla::Shape> results;
    for (const Shape& shape : rehearsal.outputs) {
      results.push_back(RowMajor(context->output_xla_type(results.size()), shape));
    }
    const bool alone = results.size() == 1;
    const xla::XlaOp all =
        Call(operands, shapes, alone ? results[0] : xla::ShapeUtil::MakeTupleShape(results),
             rehearsal.notes, asserts, rehearsal.over_input);
    for (size_t i = 0; i < results.size(); ++i) {
      const xla::XlaOp result = alone ? all : xla::GetTupleElement(all, i);
      const bool has_batch =
          batch && i < rehearsal.batched_outputs && rehearsal.outputs[i] != Shape{0};
      context->SetOutput(i, has_batch ? xla::SetDimensionSize(result, *batch, 0) : result);
    }
  }

  // What does not is settled by the stock ops beside the assertion, while XLA compiles.
  static bool DependsOnData(XlaOpKernelContext* context) {
    bool dynamic = true;
    Check(context->ResolveInputDynamismIntoPred(0, &dynamic));
    return dynamic;
  }

  // The rehearsal has compared only the bounds.
  void RequireOneBatch(XlaOpKernelContext* context, const std::set<int>& inputs,
                       xla::XlaOp batch) const {
    if (inputs.size() < 2) return;
    xla::XlaOp same = xla::Eq(batch, batch);
    for (const int i : inputs) {
      same = xla::And(same, xla::Eq(batch, xla::GetDimensionSize(context->Input(i), 0)));
    }
    const Dictionary notes{{"op", '"' + std::string(kAssert) + '"'},
                           {"message", "\"the_inputs_must_have_the_same_batch\""}};
    const xla::Shape flag = RowMajor(xla::PRED, {});
    Call({same}, {flag}, flag, notes, /*has_side_effect=*/true, /*over_input=*/false);
  }

  xla::XlaOp Call(const std::vector<xla::XlaOp>& operands, const std::vector<xla::Shape>& shapes,
                  const xla::Shape& result, const Dictionary& notes, bool has_side_effect,
                  bool over_input) const {
    std::string attributes;
    for (const auto& [name, value] : notes) {
      attributes += (attributes.empty() ? "{" : ", ") + name + " = " + value;
    }
    attributes += "}";
    if (on_cpu_) attributes = AsCpuConfig(attributes);
    std::vector<std::pair<xla::ShapeIndex, std::pair<int64_t, xla::ShapeIndex>>> aliases;
    if (over_input) aliases.push_back({{}, {0, {}}});
    return xla::CustomCallWithLayout(operands[0].builder(), kTarget, operands, result, shapes,
                                     attributes, has_side_effect, aliases, /*literal=*/nullptr,
                                     xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
  }

  const bool on_cpu_;
  Dictionary notes_;
  Operation operation_;
};

struct Platform {
  std::string_view name;
  const char* device;
  XLA_FFI_Handler* handler;
};

constexpr Platform kPlatforms[] = {
    {"Host", "XLA_CPU_JIT", imgops_xla_host},
#ifdef IMGOPS_WITH_CUDA
    {"CUDA", "XLA_GPU_JIT", imgops_xla_cuda},
#endif
};

bool Register() {
  for (const Platform& platform : kPlatforms) {
    XLA_FFI_Handler_Register_Args arguments{};
    arguments.struct_size = sizeof arguments;
    arguments.name = {kTarget, sizeof kTarget - 1};
    arguments.platform = {platform.name.data(), platform.name.size()};
    arguments.bundle.execute = platform.handler;
    if (xla::ffi::GetXlaFfiApi()->XLA_FFI_Handler_Register(&arguments)) return false;
  }
  // XlaOpRegistrar makes kernels only for ops that it knows before TensorFlow's first eager op. So
  // the kernels are registered directly, and it is told only which inputs must be constants.
  for (const OperationKind& kind : OperationKinds()) {
    auto registration = tensorflow::XlaOpRegistrationBuilder::Name(kind.name);
    for (const char* input : kind.sizes) registration.CompileTimeConstantInput(input);
    tensorflow::XlaOpRegistrar(registration.Device("IMGOPS_NO_SUCH_DEVICE").Build(Lowering::Make));
    for (const Platform& platform : kPlatforms) {
      tensorflow::kernel_factory::OpKernelRegistrar(
          tensorflow::KernelDefBuilder(kind.name).Device(platform.device).Build(),
          "imgops::Lowering", Lowering::Make);
    }
  }
  return true;
}

const bool registered = Register();

}  // namespace

// If not, no op has a lowering.
IMGOPS_EXPORT bool imgops_xla_is_registered() { return registered; }

}  // namespace imgops::lowering
