// Kernels that pick rows of a table by their indices, and that add rows to one.
import { range } from '../../../../common/collections.ts';
import { at, fieldsAt } from '../assembler/index.ts';
import { eachVector, evenSize, type Kernel, spansOf, WORD } from './kernel.ts';

export interface RowsSpec {
  /** There are so many tables, each with `rows` rows of `width` numbers. */
  tables: number;
  rows: number;
  width: number;
  indices: number;
}

/** The numbers that a task should move. */
const TASK_SIZE = 2 ** 14;

/** The operands are the tables, the indices, the result, and the words that take a failure: the number of rows and the index. */
export function gatherKernel({ tables, rows, width, indices }: RowsSpec): Kernel {
  const [rowBytes, tableBytes] = [WORD * width, WORD * width * rows];
  const ofIndices = spansOf(indices, evenSize(indices, TASK_SIZE / width));
  const tasks = spansOf(tables, evenSize(tables, TASK_SIZE / width / indices)).flatMap((some) =>
    ofIndices.map(({ start, length }) => {
      const result = rowBytes * (some.start * indices + start);
      return [some.start * tableBytes, WORD * start, result, some.length, length];
    }),
  );
  return {
    operands: 4,
    tasks,
    write(assembler, { operands: [first, ids, results, failure], row }) {
      const { s, v } = assembler;
      const task = fieldsAt(row, ['table', 'index', 'result', 'tables', 'indices']);
      s.add(ids, task.index);
      const starts = [s.add(first, task.table), s.add(results, task.result)];
      s.stepping(task.tables, starts, [tableBytes, rowBytes * indices], ([table, ofTable]) =>
        s.stepping(task.indices, [ids, ofTable], [WORD, rowBytes], ([id, result]) => {
          const index = s.loadInt32(at(id));
          const fail = (): void => {
            s.store(at(failure), s.variable(rows));
            s.store(at(failure, 8), index);
          };
          s.when([index, 'outside', rows], fail, () => {
            const source = s.add(s.times(index, rowBytes), table);
            eachVector(assembler, width, (place, count) =>
              v.store(place(result), v.load(place(source), count), count),
            );
          });
        }),
      );
    },
  };
}

/**
 * The operands are the rows to add, their indices, and the table. An index that is out of range adds nowhere.
 * A task clears a range of the table, and looks through all indices for those in it, so rows are added in their order.
 */
export function scatterKernel({
  rows,
  width,
  indices,
  isFloat,
}: Omit<RowsSpec, 'tables'> & { isFloat: boolean }): Kernel {
  const rowBytes = WORD * width;
  const count = Math.min(rows, 32, Math.ceil(((rows + indices) * width) / (TASK_SIZE + 16 * indices)));
  const startOf = (task: number): number => Math.floor((task * rows) / count);
  return {
    operands: 3,
    tasks: range(count).map((task) => [startOf(task), startOf(task + 1) - startOf(task)]),
    write(assembler, { operands: [terms, ids, table], row }) {
      const { s, v } = assembler;
      const add = isFloat ? v.add : v.addInt;
      const task = fieldsAt(row, ['first', 'rows']);
      s.add(table, s.times(task.first, rowBytes));
      s.stepping(task.rows, [table], [rowBytes], ([each]) =>
        eachVector(assembler, width, (place, lanes) => v.store(place(each), 0, lanes)),
      );
      s.stepping(indices, [terms, ids], [rowBytes, WORD], ([term, id]) => {
        const index = s.compute('subtract', s.loadInt32(at(id)), task.first);
        s.when([index, 'inside', task.rows], () => {
          const target = s.add(s.times(index, rowBytes), table);
          eachVector(assembler, width, (place, lanes) =>
            v.store(place(target), add(v.load(place(target), lanes), v.load(place(term), lanes)), lanes),
          );
        });
      });
    },
  };
}
