import './bert.ts';
import './gpt2.ts';
import './llama.ts';
import './t5.ts';

export { families } from '../family.ts';
