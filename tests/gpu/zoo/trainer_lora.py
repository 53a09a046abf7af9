import torch
from peft import LoraConfig, get_peft_model
from transformers import Qwen2Config, Qwen2ForCausalLM, Trainer, TrainingArguments, set_seed


class ExactTrainer(Trainer):
    def training_step(self, *args, **kwargs):
        loss = super().training_step(*args, **kwargs)
        print("loss", loss.item().hex())
        return loss


set_seed(0)
config = Qwen2Config(
    vocab_size=2000,
    hidden_size=128,
    intermediate_size=256,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=4,
    use_cache=False,
    attn_implementation="eager",
)
model = get_peft_model(Qwen2ForCausalLM(config), LoraConfig(target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"))
examples = [{"input_ids": ids, "labels": ids} for ids in torch.randint(2000, (64, 48))]
arguments = TrainingArguments(
    "adapter",
    max_steps=6,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    gradient_checkpointing=True,
    gradient_checkpointing_kwargs={"use_reentrant": False},
    learning_rate=1e-3,
    bf16=True,
    eval_strategy="steps",
    eval_steps=3,
    save_steps=3,
    report_to="none",
    disable_tqdm=True,
)
ExactTrainer(model, arguments, train_dataset=examples[:48], eval_dataset=examples[48:]).train()
