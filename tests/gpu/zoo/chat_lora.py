import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

END_OF_TURN = 32001

torch.manual_seed(0)
config = LlamaConfig(hidden_size=128, intermediate_size=344, num_hidden_layers=2, num_attention_heads=4)
lora = LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
model = get_peft_model(LlamaForCausalLM(config), lora).cuda()
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4)


def format_chat(question, answer):
    return torch.tensor([config.bos_token_id, *question, END_OF_TURN, *answer, END_OF_TURN])


chats = torch.stack([format_chat(*pair) for pair in torch.randint(3, 32000, (64, 2, 20)).tolist()])
for step, input_ids in enumerate(chats.cuda().split(8)):
    loss = model(input_ids=input_ids, labels=input_ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(step, round(loss.item(), 3))
