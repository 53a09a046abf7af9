import argparse

import torch
from accelerate import dispatch_model, infer_auto_device_map
from transformers import LlamaConfig, LlamaForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--hidden", type=int, default=1024)
parser.add_argument("--layers", type=int, default=16)
parser.add_argument("--prompts", type=int, default=10_000)
parser.add_argument("--max-new-tokens", type=int, default=128)
parser.add_argument("--max-memory", help="of the GPU, as in 10GiB")
args = parser.parse_args()

cuda = torch.cuda.is_available()
device = "cuda" if cuda else "cpu"
config = LlamaConfig(
    vocab_size=8000,
    hidden_size=args.hidden,
    intermediate_size=3 * args.hidden,
    num_hidden_layers=args.layers,
    num_attention_heads=args.hidden // 64,
)
with torch.device("cpu" if args.max_memory else device):
    model = LlamaForCausalLM(config).to(torch.bfloat16 if cuda else torch.float32).eval()
if args.max_memory:
    limits = {0: args.max_memory, "cpu": "32GiB"} if cuda else {"cpu": args.max_memory}
    device_map = infer_auto_device_map(model, limits, no_split_module_classes=["LlamaDecoderLayer"])
    model = dispatch_model(model, device_map, offload_dir="offload")

with torch.no_grad():
    for number in range(args.prompts):
        ids, cache, answer = torch.randint(8000, (1, 32), device=device), None, []
        for _ in range(args.max_new_tokens):
            out = model(ids, past_key_values=cache, use_cache=True)
            ids, cache = torch.multinomial(out.logits[:, -1].float().softmax(-1), 1), out.past_key_values
            answer.append(ids.item())
        print(f"prompt {number}: {answer[:8]} ...", flush=True)
